import itertools
import re

import numpy as np
import pytest

from ellipsa.kernels.cpu.decimals import read_decimals
from ellipsa.kernels.cpu.splitting import split_lines


def read(cells, mark):
    encoded = [(cell or "").encode() for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return read_decimals(b"".join(encoded), offsets, np.array([cell is not None for cell in cells]), mark)


@pytest.mark.parametrize("mark", ".,")
def test_any_text_is_read_as_python_reads_it_or_not_at_all(rng, mark):
    letters = [*"0123456789" * 6, *mark * 4, *".,-+e /:é"]
    n_read = 0
    for _ in range(4000):
        cell = rng.choice(["", "-", "+"]) + "".join(rng.choice(letters, rng.integers(0, 19)))
        short = re.fullmatch(rf"[-+]?\d*[{mark}]?\d*", cell) and 0 < len(re.findall(r"\d", cell)) <= 15
        values = read([cell, None, "12345678", cell], mark)
        assert (values is not None) == bool(short), cell
        if short:
            expected = float(cell.replace(",", "."))
            assert list(map(repr, values.tolist())) == list(map(repr, [expected, np.nan, 12345678.0, expected]))
            n_read += 1
    assert n_read > 1000


def test_lines_are_split_as_python_splits_them_or_not_at_all(rng):
    for _ in range(200):
        n_lines, width = rng.integers(2, 150), rng.integers(1, 6)
        rows = [["é7 x"[n % 4] * n for n in rng.integers(0, 20, width)] for _ in range(n_lines)]
        rows[0][0] += "12345678"
        text = "".join(";".join(row) + rng.choice(["\n", "\r\n"]) for row in rows).encode()
        columns = split_lines(text, ord(";"), n_lines, width)
        cells = [[bytes(data[a:b]).decode() for a, b in itertools.pairwise(offsets)] for data, offsets in columns]
        assert cells == [list(column) for column in zip(*rows, strict=True)]
        moved = text.replace(b";", b"", 1)[:-1] + b";\n"
        for uneven in (moved, b";" * 9000 + text, text[:-1], text + b"\n"):
            assert split_lines(uneven, ord(";"), n_lines, width) is None
