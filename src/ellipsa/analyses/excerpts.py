"""The few rows that a summary quotes."""

from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.tables.arrow import plain, to_arrow
from ellipsa.tables.formats.writers import as_text
from ellipsa.tables.rows import Block

_LONGEST_CELL = 200


def with_rows(lines: list[dict[str, Any]], block: Block) -> list[dict[str, Any]]:
    """Lines about a `row` of the block, each with that row added: `cells` as written, and `values` as encoded."""
    if not lines:
        return []
    assert block.cells is not None
    rows = [line["row"] - block.start for line in lines]
    picked = to_arrow(np.array(rows))
    columns = [as_text(plain(column).take(picked)).to_pylist() for column in block.cells().columns]
    written = [tuple((text or "")[:_LONGEST_CELL] for text in row) for row in zip(*columns, strict=True)]
    encoded = kernels.to_host(block.values[rows])
    return [
        {**line, "cells": cells, "values": values} for line, cells, values in zip(lines, written, encoded, strict=True)
    ]
