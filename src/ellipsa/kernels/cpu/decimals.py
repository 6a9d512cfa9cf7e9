"""Short decimal numbers from their text. Converting them is half the time that a CSV file takes to read.

A whole number below 2**53 and a power of ten are both exact floats, so their quotient is the nearest float to the
text (Clinger, 1990). Longer numbers and exponents are left to Arrow.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from ellipsa.arrays import Booleans, Floats
from ellipsa.kernels.cpu.jit import Out1, inlined, kernel

Bytes: TypeAlias = Annotated[Any, types.Array(types.uint8, 1, "C", readonly=True)]
Offsets: TypeAlias = Annotated[Any, types.Array(types.uint32, 1, "C", readonly=True)]
Words: TypeAlias = Annotated[Any, types.Array(types.uint64, 1, "A", readonly=True, aligned=False)]

_U = np.uint64
_MOST_DIGITS = 15
_POWERS = np.array([float(10**power) for power in range(_MOST_DIGITS + 1)])
_SIGNS = np.array([1.0, -1.0])  # looked up, since a branch on the sign would be mispredicted half the time
_PLUS, _MINUS, _ZERO = b"+-0"


def read_decimals(
    data: Any, offsets: Any, present: Booleans, mark: str, allocate: Callable[[int], Any] = bytearray
) -> Floats | None:
    """The cells that lie in `data` between the ascending int32 `offsets`, or None unless all present ones are short."""
    codes, values = np.frombuffer(data, np.uint8), np.frombuffer(allocate(8 * len(present)))
    if len(offsets) != len(present) + 1 or not 8 <= offsets[-1] <= len(codes):
        return None
    read = _read(codes, words_of(codes), offsets.view(np.uint32), present.view(np.uint8), ord(mark), values)
    return values if read else None


def words_of(codes: Any) -> Any:
    """A view of the eight bytes from each position on."""
    return np.ndarray(len(codes) - 7, "<u8", codes, strides=(1,))


@kernel
def _read(codes: Bytes, words: Words, offsets: Offsets, present: Bytes, mark: int, out: Out1) -> bool:
    for row in range(_U(len(out))):
        start, end = _U(offsets[row]), _U(offsets[row + _U(1)])
        if not present[row]:
            out[row] = math.nan
            continue
        if start == end:
            return False
        negative = codes[start] == _MINUS
        start += _U(negative | (codes[start] == _PLUS))
        if end - start - _U(1) < _U(8) and end >= _U(8):
            size = _from_word(words[end - _U(8)], end - start, _U(mark))
        else:
            whole, n_digits, n_before_mark = 0, 0, -1
            for position in range(start, end):
                digit = codes[position] - _ZERO
                if 0 <= digit <= 9 and n_digits < _MOST_DIGITS:
                    whole, n_digits = 10 * whole + digit, n_digits + 1
                elif codes[position] == mark and n_before_mark < 0:
                    n_before_mark = n_digits
                else:
                    return False
            size = whole / _POWERS[0 if n_before_mark < 0 else n_digits - n_before_mark] if n_digits else -1.0
        if size < 0:
            return False
        out[row] = size * _SIGNS[_U(negative)]
    return True


@inlined
def _from_word(word: Any, length: Any, mark: Any) -> float:
    """All digits at once, from the last `length` bytes of a word. Negative if they are no number."""
    word = (word ^ _U(0x3030303030303030)) & (~_U(0) << _U(8) * (_U(8) - length))
    # A 1 in each byte that is over 9.
    others = (((word + _U(0x7676767676767676)) | word) >> _U(7)) & _U(0x0101010101010101)
    if others:
        before, own = others - _U(1), others * _U(0xFF)
        if (others & before) | ((word & own) ^ (others * (mark ^ _U(_ZERO)))) | _U(length == _U(1)):
            return -1.0
        word = (word & ~(before | own)) | ((word & before) << _U(8))
    word = (word * _U(10) + (word >> _U(8))) & _U(0x00FF00FF00FF00FF)
    word = (word * _U(100) + (word >> _U(16))) & _U(0x0000FFFF0000FFFF)
    word = (word * _U(10_000) + (word >> _U(32))) & _U(0xFFFFFFFF)
    return np.int64(word) / _POWERS[(others * _U(0x0706050403020100)) >> _U(56)]
