"""Lines without quotes, cut at a separator into columns of text in Arrow's layout. Twice as quick as a full parser."""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from ellipsa.kernels.cpu.decimals import Bytes, Offsets, Words, words_of
from ellipsa.kernels.cpu.jit import Index1, inlined, kernel

OutBytes: TypeAlias = Annotated[Any, types.Array(types.uint8, 1, "C")]
OutEnds: TypeAlias = Annotated[Any, types.Array(types.uint32, 1, "C")]
OutOffsets: TypeAlias = Annotated[Any, types.Array(types.uint32, 2, "C")]
OutWords: TypeAlias = Annotated[Any, types.Array(types.uint64, 1, "A", aligned=False)]

_U = np.uint64
_NEWLINE, _RETURN = b"\n\r"
_STRETCH = 64
_TILE = 64  # rows, which stay in the cache while each column takes its cells from them


def split_lines(
    data: Any, separator: int, n_lines: int, width: int, allocate: Callable[[int], Any] = bytearray
) -> list[tuple[Any, Any]] | None:
    """Each column's bytes and int32 offsets, or None unless there are `n_lines` whole lines of `width` cells.

    `allocate` gives memory by the byte. A pool's is much quicker to fill than the system's.
    """
    codes = np.frombuffer(data, np.uint8)
    if not max(8, n_lines * width) <= len(codes) < 2**31 or codes[-1] != _NEWLINE:
        return None
    starts = np.frombuffer(allocate(4 * (n_lines * width + _STRETCH + 2)), np.uint32)
    offsets = np.frombuffer(allocate(4 * width * (n_lines + 1)), np.uint32).reshape(width, -1)
    if not _find_cells(codes, separator, starts, offsets):
        return None
    # Cells are copied by the word, so each column has one to spare.
    bounds = np.concatenate([[0], np.cumsum(offsets[:, -1] + 8, dtype=np.int64)])
    text = np.frombuffer(allocate(int(bounds[-1])), np.uint8)
    _copy_cells(codes, words_of(codes), starts, offsets, bounds, text, words_of(text))
    return [(text[bounds[column] : bounds[column + 1]], offsets[column].view(np.int32)) for column in range(width)]


@inlined
def _ends_cell(code: Any, separator: int) -> Any:
    return _U((code == np.uint8(separator)) | (code == _NEWLINE))


@kernel
def _find_cells(codes: Bytes, separator: int, starts: OutEnds, offsets: OutOffsets) -> bool:
    width, n_lines = _U(offsets.shape[0]), _U(offsets.shape[1] - 1)
    starts[0], count = 0, _U(1)
    for first in range(0, len(codes), _STRETCH):
        # A bit for each byte that ends a cell. The loop of fixed length becomes a few vector instructions.
        ends = _U(0)
        if first + _STRETCH <= len(codes):
            for bit in range(_STRETCH):
                ends |= _ends_cell(codes[_U(first + bit)], separator) << _U(bit)
        else:
            for bit in range(len(codes) - first):
                ends |= _ends_cell(codes[first + bit], separator) << _U(bit)
        while ends:
            starts[count] = _U(first + 1) + trailing_zeros(ends)
            ends, count = ends & (ends - _U(1)), count + _U(1)
        if count > n_lines * width + _U(1):
            return False
    if count != n_lines * width + _U(1):
        return False
    offsets[:, 0] = 0
    for top in range(0, n_lines, _TILE):
        for column in range(width):
            total, last = _U(offsets[column, top]), column + _U(1) == width
            for line in range(_U(top), min(_U(top + _TILE), n_lines)):
                cell = line * width + column
                start, end = _U(starts[cell]), _U(starts[cell + _U(1)]) - _U(1)
                if last:
                    if codes[end] != _NEWLINE:
                        return False
                    end -= _U(end > start and codes[end - _U(1)] == _RETURN)
                total += end - start
                offsets[column, line + _U(1)] = total
    return True


@kernel
def _copy_cells(
    codes: Bytes, words: Words, starts: Offsets, offsets: OutOffsets, bounds: Index1, text: OutBytes, out: OutWords
) -> None:
    width, n_lines = _U(offsets.shape[0]), _U(offsets.shape[1] - 1)
    for top in range(0, n_lines, _TILE):
        for column in range(width):
            base = _U(bounds[column])
            for line in range(_U(top), min(_U(top + _TILE), n_lines)):
                start, to = _U(starts[line * width + column]), base + _U(offsets[column, line])
                end = base + _U(offsets[column, line + _U(1)])
                while start < _U(len(words)):
                    out[to] = words[start]
                    start, to = start + _U(8), to + _U(8)
                    if to >= end:
                        break
                while to < end:
                    text[to] = codes[start]
                    start, to = start + _U(1), to + _U(1)
