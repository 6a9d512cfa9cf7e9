"""Cells that hold a state, such as 9999-12-31 or "not tested": neither a value, nor a gap, nor an error.

A state is a NaN with a tag in its payload, as R's NA and Stata's missing values are. A model of numbers passes over
it as over a gap, and the tag goes wherever the cell is copied.
"""

from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.tables.blocks import Block

_QUIET_NAN = 0x7FF8 << 48
# The tag is the payload's top byte, which a cast to float32 keeps.
_TAG_SHIFT = 43


def state_codes(values: Floats) -> Integers:
    """For each encoded cell, the position of its state in `Column.states`, or -1."""
    values = np.asarray(values, np.float64)
    return np.where(np.isnan(values), (values.view(np.int64) >> _TAG_SHIFT) & 0xFF, 0) - 1


def state_values(codes: Any) -> Floats:
    """The inverse of `state_codes`, with a plain NaN for -1."""
    return np.asarray(_QUIET_NAN | ((np.asarray(codes, np.int64) + 1) << _TAG_SHIFT)).view(np.float64)


def gaps_of(block: Block) -> Booleans:
    """(n, d): the cells that are empty, which those that hold a state or stray text are not."""
    values = kernels.to_host(block.values)
    gaps = np.isnan(values)
    gaps[gaps] = state_codes(values[gaps]) < 0
    if block.strays is not None:
        gaps[block.strays.rows, block.strays.columns] = False
    return gaps
