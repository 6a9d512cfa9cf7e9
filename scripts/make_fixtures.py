"""Freeze the current format of model files: a small file of each kind, with the answers that it gives.

Run `python -m scripts.make_fixtures` once for each new format version, and commit what it writes. From then on the
tests require that these files load and give these answers, so they are never written again.
"""

import functools
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import ellipsa as el
from ellipsa.storage import versions
from scripts.fixtures import columns, distributions, models, tables
from scripts.fixtures.data import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
# The last answers for any distribution.
AREAS = (columns, tables, models, distributions)


@functools.cache
def examples():
    """Objects that hold every kind between them, by the name of their file."""
    return {name: model for area in AREAS for name, model in area.examples().items()}


def answers(model):
    """What a user might ask of it, as lists of numbers or text. Nothing here is random."""
    asked = next(asked for area in AREAS if (asked := area.ask(model)) is not None)
    if getattr(model, "fit_info", None):
        asked["n_rows"] = model.fit_info.n_rows
    return {question: _listed(answer) for question, answer in asked.items()}


def _listed(answer):
    values = np.ravel(answer)
    return values.tolist() if values.dtype.kind == "U" else values.astype(float).tolist()


def write_fixtures(folder):
    """The folder appears only once it is whole, since its presence is what freezes a format."""
    with tempfile.TemporaryDirectory() as draft:
        for name, model in examples().items():
            el.save(model, Path(draft, f"{name}.ellipsa"))
            Path(draft, f"{name}.json").write_text(json.dumps(answers(model)) + "\n")
        shutil.copytree(draft, folder).chmod(0o755)


def main():
    folder = FIXTURES / f"format-{versions.VERSION}"
    if folder.exists():
        sys.exit(f"Format {versions.VERSION} is frozen in {folder}. Raise VERSION, and add the migration steps.")
    write_fixtures(folder)


if __name__ == "__main__":
    main()
