"""Quotes, encodings, footers, and finding a row again."""

import csv
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ellipsa import EllipsaError, File
from ellipsa.tables.formats import delimited
from ellipsa.tables.opening import open_rows


def with_notes(notes, mark=",", n_rows=120):
    lines = [mark.join([f"{row % 9}.5", notes.get(row, "ok"), str(row % 7)]) for row in range(n_rows)]
    return "\n".join([mark.join(["a", "note", "b"]), *lines, ""])


@pytest.mark.parametrize(
    ("notes", "mark", "message"),
    [
        ({10: '12" pipe', 40: '"never closed'}, ",", "Line 42 .* never closed"),
        ({10: '"never closed', 40: '"a, b"'}, ",", "Line 12 .* never closed"),
        ({20: '"Great', 70: 'it is 27"'}, "\t", "Line 22 .* line 72 closes"),
        ({20: '"Great', 21: 'it is 27"'}, ",", "Line 22 .* line 23 closes"),
        ({20: '"', 21: '"'}, ";", "Line 22 .* line 23 closes"),
    ],
)
def test_stray_quotes_swallow_no_rows(save, streamed, cells_of, notes, mark, message):
    path = save(with_notes(notes, mark))
    with pytest.raises(EllipsaError, match=f"{message}.*--no-quotes"):
        cells_of(path)
    if "a, b" not in str(notes):
        assert cells_of(File(path, quotes=False))["note"] == [notes.get(row, "ok") for row in range(120)]


def test_a_cell_that_looks_like_rows_can_be_vouched_for(save, cells_of):
    assert len(cells_of(File(save(with_notes({20: '"Great', 21: '27"'})), quotes=True))["note"]) == 119


def test_quotes_that_enclose_no_cell_stay_in_it(save, streamed, cells_of):
    written = {'12" pipe': '12" pipe', '"Best" buy': '"Best" buy', '"two\nlines, ""x"""': 'two\nlines, "x"'}
    written |= {'"Hello\nThanks, Bob"': "Hello\nThanks, Bob", '"He said "no" twice"': '"He said "no" twice"'}
    notes = {row: list(written)[row % 5] for row in range(120)}
    assert cells_of(save(with_notes(notes)))["note"] == [written[note] for note in notes.values()]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(
    st.lists(st.text('ab ,"\n\r', min_size=1, max_size=30), min_size=1, max_size=60), st.sampled_from(["\n", "\r\n"])
)
def test_whatever_the_csv_module_writes_is_read_back(save, streamed, cells_of, notes, ending):
    csv.writer(text := io.StringIO(), lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [("n", "note"), *((row % 3 + 0.5, note) for row, note in enumerate(notes))]
    )
    assert cells_of(File(save(text.getvalue()), delimiter=","), ignore=["note"])["note"] == notes


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        (["남", "여"], "cp949"),
        (["Москва", "Казань"], "cp1251"),
        (["Łódź", "Kraków"], "cp1250"),
        (["東京", "大阪"], "cp932"),
        (["Müller", "Straße"], "cp1252"),
        (["£7", "£5"], "cp1252"),
        (["µg/m³", "5 €"], "utf-8"),
        (["서울", "a"], "utf-16-le"),
    ],
)
def test_words_under_a_plain_header_are_not_garbled(save, cells_of, words, encoding):
    assert cells_of(save(with_notes(dict(enumerate(words))), encoding=encoding))["note"][:2] == words


@pytest.mark.parametrize(
    ("words", "encoding"), [(["м", "ж"], "cp1251"), (["Müller", "Köln"], "cp850"), (["20 °C", "5 °C"], "cp1252")]
)
def test_an_unclear_encoding_is_asked_for(save, cells_of, words, encoding):
    path = save(with_notes(dict(enumerate(words))), encoding=encoding)
    with pytest.raises(EllipsaError, match="--encoding"):
        cells_of(path)
    assert cells_of(File(path, encoding=encoding))["note"][:2] == words


def test_one_foreign_byte_does_not_garble_the_rest(save, cells_of):
    with pytest.raises(EllipsaError, match="--encoding"):
        cells_of(save(with_notes({1: "Müller", 2: "São Paulo", 3: "Köln", 4: "caf_"}).encode().replace(b"_", b"\xe9")))


SALES = np.random.default_rng(0).lognormal(5, 1, (300, 2)).round(2)
BODY = "firm,sales,cost\n" + "".join(f"firm {row},{a:.2f},{b:.2f}\n" for row, (a, b) in enumerate(SALES))
SUMS, MEANS, MOST = (",".join(f"{each:.2f}" for each in of(SALES, axis=0)) for of in (np.sum, np.mean, np.max))


@pytest.mark.parametrize(
    ("footer", "n_rows"),
    [
        (f"Total,{SUMS}", 300),
        (f"All firms,{SUMS}", 300),
        (f",{SUMS}", 300),
        (f"Total 2024,{SALES[:, 0].sum():.0f},", 300),
        (f'Gesamt:,"${SALES[:, 0].sum():,.2f}",', 300),
        (f"Average,{MEANS}", 300),
        (f"\nSum,{SUMS}\nMax,{MOST}\nMean,{MEANS}\n,,", 300),
        ("Total,,", 300),
        ("Total,210.40,95.10", 301),
        ("Total Energies,99210.40,95.10", 301),
        ("Max,210.40,95.10", 301),
        (f"Total,210.40,95.10\nTotal,{SALES[:, 0].sum() + 210.4:.2f},{SALES[:, 1].sum() + 95.1:.2f}", 301),
        ("giant,99210.40,88895.10", 301),
    ],
)
@pytest.mark.parametrize("long", [False, True])
def test_arithmetic_tells_a_footer_from_data(request, save, footer, n_rows, long):
    if long:
        request.getfixturevalue("streamed")
    rows = open_rows(save(f"{BODY}{footer}\n"), mixed=True)
    assert rows.n_rows == n_rows
    assert n_rows > 300 or any("totals" in note for note in rows.notes)


@pytest.mark.parametrize("footer", [f"Total,{SALES[5:, 0].sum():.2f},", "Average,100.00,120.00", f"last,{MEANS}"])
def test_a_doubtful_last_row_is_asked_about(save, footer):
    with pytest.raises(EllipsaError, match="--skip-footer 1"):
        open_rows(path := save(f"{BODY}{footer}\n"), mixed=True)
    assert [open_rows(File(path, skip_footer=n), mixed=True).n_rows for n in (0, 1)] == [301, 300]


def test_remarks_below_a_table_can_be_left_out(save):
    with pytest.raises(EllipsaError, match=r"Line 303 .*--skip-footer"):
        open_rows(path := save(f"{BODY}\nSource: accounts\nin euros, net, of tax, 2024\n"), mixed=True)
    assert open_rows(File(path, skip_footer=2), mixed=True).n_rows == 300


def test_ordinary_last_rows_are_data(save, rng):
    for draw in range(60):
        shape = rng.integers(3, 30), rng.integers(1, 4)
        table = rng.poisson(2, shape) if draw % 2 else rng.lognormal(0, 2, shape).round(1)
        text = "".join(",".join(map(str, row)) + "\n" for row in table)
        assert open_rows(File(save(text), header=False, delimiter=",")).n_rows == len(table)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_each_row_knows_its_line(save, streamed, ending):
    lines = ["Title", "", "line,note"]
    for row in range(150):
        lines += [""] * (row % 40 == 7) + [","] * (row == 90)
        lines += [f'{len(lines) + 1},"one', 'two"'] if row % 25 == 3 else [f"{len(lines) + 1},x"]
    rows = open_rows(save(ending.join(lines)), mixed=True)
    origin, written = rows.layout.origin, rows.collect().cells()["line"].to_pylist()
    assert origin.shifted
    assert list(map(origin.where, range(150))) == [f"line {line}" for line in written]
    assert not open_rows(save("a,b\n" + "1,2\n" * 500 + "\n\n")).layout.origin.shifted
    with pytest.raises(EllipsaError, match=r"Data row 2 of .* \(line 4\)"):
        open_rows(save("a,b\n1,2\n\n3,x\n5,6\n"))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_kernels_read_a_file_as_the_parser_does(save, rng, monkeypatch, ending):
    numbers = rng.normal(0, 50, 5000).round(2).tolist()
    lines = [
        f"{x if row % 9 else ''};{['é', ' ', ''][row % 3]};{row}".replace(".", ",") for row, x in enumerate(numbers)
    ]
    path = save(ending.join(["x;k;n", *lines, ";;", ""]))
    parsed = open_rows(path, mixed=True).collect()
    monkeypatch.setattr(delimited, "_KERNEL_BYTES", 0)
    monkeypatch.setattr(delimited._Reader, "_parse_even", None)
    assert open_rows(path, mixed=True).collect().cells() == parsed.cells()
    np.testing.assert_array_equal(parsed.values[:, 0], [x if row % 9 else np.nan for row, x in enumerate(numbers)])
    with pytest.raises(EllipsaError, match="not utf-8"):
        open_rows(File(save(path.read_bytes() + b"1;\xe9;1\n"), encoding="utf-8"))


def test_the_first_and_last_rows_of_a_table_of_numbers(save, cells_of):
    cells = cells_of(save("year,a,b\nunknown,,\n2020,5,10\n2021,7,30\n2022,9,45\n,21,85\n"))
    assert cells["year"] == ["unknown", "2020", "2021", "2022"]
