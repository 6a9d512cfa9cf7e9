"""Compiles each launch of the Triton kernels for an H100, with no card, and prints what it needs of one.

Give column counts as arguments to compile other sizes than 16.
"""

import re
import subprocess
import sys
import tempfile

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import mangle_type

from ellipsa.kernels.gpu import fused
from ellipsa.kernels.gpu.dense import DeviceSums, weights_by
from ellipsa.kernels.interface import Components

HOPPER = GPUTarget("cuda", 90, 32)
MOST_SHARED_BYTES = 227 * 1024


def compile_launch(program, grid, *arguments, **keywords):
    options = {"num_warps": keywords.pop("num_warps", 4), **fused.LAUNCH_OPTIONS}
    given = dict(zip(program.arg_names, arguments, strict=False))
    # As in a real launch, None and 1 become constants, and pointers are known to be aligned.
    constants = {name: value for name, value in given.items() if not torch.is_tensor(value) and value in (None, 1)}
    signature = {name: mangle_type(value) for name, value in given.items()} | dict.fromkeys(
        constants | keywords, "constexpr"
    )
    aligned = {(place,): [["tt.divisibility", 16]] for place, value in enumerate(arguments) if torch.is_tensor(value)}
    compiled = triton.compile(
        triton.compiler.ASTSource(program, signature, constants | keywords, aligned), HOPPER, options
    )

    products = re.findall(r"tt\.dot .*", compiled.asm["ttir"])
    assert all("tf32x3" in product or "xf32>" not in product for product in products), products
    assert compiled.metadata.shared <= MOST_SHARED_BYTES
    with tempfile.NamedTemporaryFile() as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    needs = " ".join(re.findall(r"(?:REG|STACK):\d+", usage))
    print(program.__name__, arguments[0].dtype, keywords, needs, f"SHARED:{compiled.metadata.shared}")


fused._launch = compile_launch
for width in map(int, sys.argv[1:] or [16]):
    components = Components(np.zeros(2), np.zeros((2, width)), np.array([np.eye(width)] * 2))
    for kind in (torch.float32, torch.float64):
        rows = torch.zeros(1000, width, dtype=kind)
        fused.add_expectation(rows, weights_by(1, rows, None), components, DeviceSums.empty(rows, 2, False))
    fused.add_weighted_sums(rows.float(), weights_by(2, rows, None), components.means, DeviceSums.empty(rows, 2, False))
    fused.gaussian_sums(rows, rows.T, rows[:, 0])
