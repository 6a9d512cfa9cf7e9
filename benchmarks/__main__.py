"""Run every benchmark, or those whose `module.function` name contains one of the arguments.

A benchmark is a function named `speed_*` or `quality_*` in a module of this folder. Those named `large_*` take
minutes or gigabytes, and run only when an argument names them.
"""

import importlib
import pkgutil
import sys

import benchmarks
from benchmarks.harness import UnavailableError

patterns = sys.argv[1:] or [".speed_", ".quality_"]
print("| Work | ellipsa | Peer | Ratio | Target |\n|---|---|---|---|---|")
for found in pkgutil.iter_modules(benchmarks.__path__):
    if found.name == "__main__":
        continue
    for name, function in vars(importlib.import_module(f"benchmarks.{found.name}")).copy().items():
        label = f"{found.name}.{name}"
        asked = [pattern for pattern in patterns if "large_" in pattern or not name.startswith("large_")]
        if name.startswith(("speed_", "quality_", "large_")) and any(pattern in label for pattern in asked):
            try:
                function()
            except UnavailableError as reason:
                print(f"| {label} | skipped: {reason} | | | |")
