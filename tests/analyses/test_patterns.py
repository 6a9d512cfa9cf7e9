"""Patterns and their charts, from findings that are written out here."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

from ellipsa.analyses.patterns import Errors
from ellipsa.report.evidence import evidence_charts
from ellipsa.tables.opening import open_rows

N = 6000  # three blocks
FIELDS = {
    "row": pa.int64(),
    **dict.fromkeys(("column", "value", "suggestion", "kind", "reason", "evidence"), pa.string()),
    **dict.fromkeys(("probability", "suggestion_probability", "log_odds", "suggested_number"), pa.float64()),
    "given": pa.list_(pa.string()),
}


@pytest.fixture(scope="module")
def table():
    rng, at = np.random.default_rng(0), np.arange(N)
    table = pd.DataFrame(
        {
            "site": np.array(["north", "south"])[at % 2],
            "day": np.datetime64("1980-01-01") + at // 2,
            "heat": (20 * (at % 2) + 10 * np.sin(at / 100)).round(1),
            "units": rng.integers(1, 30, N),
            "price": rng.gamma(5, 2, N).round(2),
            "owner": np.array(["Ann", "Bob"])[at % 2],
        }
    )
    table["total"] = (table.units * table.price).round(2)
    table.loc[[10, 3000, 5999], "day"] = pd.Timestamp("2090-01-01")
    table.loc[2049, "heat"], table.loc[7, "total"], table.loc[4000, "owner"] = 99, 9000, "Anm"
    return table


def finding(row, column, kind, odds, suggested=None, value="x", evidence="values", given=()):
    probability, is_text = odds / (1 + odds), isinstance(suggested, str)
    return {
        "row": row,
        "column": column,
        "value": value,
        "kind": kind,
        "evidence": evidence,
        "given": given,
        "probability": probability,
        "log_odds": np.log(odds),
        "reason": "Why.",
        "suggestion": None if suggested is None else str(suggested),
        "suggestion_probability": None if suggested is None else probability,
        "suggested_number": None if is_text else suggested,
    }


def errors_of(table, *lines):
    rows = open_rows(table, mixed=True, keep_strays=True)

    def of_block(block):
        own = [line for line in lines if 0 <= line["row"] - block.start < len(block.values)]
        return Errors.of(block, pa.Table.from_pylist(own, pa.schema(FIELDS)), rows.schema)

    return rows, rows.reduce(of_block)


def test_likely_errors_are_grouped_over_blocks_and_told_in_words(table):
    _, errors = errors_of(
        table,
        finding(7, "total", "decimal point", 1e9, 90.0),
        finding(10, "day", "century", 4, 7305.0),
        finding(10, None, "duplicate row", 1.5),
        finding(11, "day", "century", 0.9, 7305.0),
        finding(3000, "day", "century", 500, 7305.0),
        finding(5999, "day", "century", 50, 7305.0),
    )
    assert [pattern.description for pattern in errors.patterns] == [
        "3 dates in day are a century late",
        "1 value in total is 100 times too large",
        "1 row repeats another row",
    ]
    assert [line["row"] for line in errors.patterns[0].examples] == [3000, 5999, 10]
    assert (errors.n_findings, errors.n_likely, errors.n_fixable, errors.n_rows) == (6, 5, 3, 4)


def test_slips_that_go_both_ways_get_no_direction(table):
    _, errors = errors_of(table, finding(10, "day", "century", 9, 7305.0), finding(5000, "day", "century", 9, 40_000.0))
    assert errors.patterns[0].description == "2 dates in day are in the wrong century"


def drawn(table, line):
    rows, errors = errors_of(table, line)
    ((chart,),) = evidence_charts(rows, errors.patterns)
    chart.draw(ax := Figure().subplots())
    return ax


def test_a_series_shows_the_neighbours_in_time_of_the_same_entity(table):
    ax = drawn(table, finding(2049, "heat", "digit", 99, 29.0, evidence="series", given=["day", "site"]))
    assert ax.lines[0].get_ydata().tolist() == table.heat[2009:2090:2].tolist()
    assert [line.get_ydata().tolist() for line in ax.lines[1:]] == [[99], [29]]


def test_a_key_shows_the_counts_of_all_its_rows(table):
    ax = drawn(table, finding(4000, "owner", "misspelling", 99, "Ann", "Anm", "key", ["site"]))
    counts = {label.get_text(): bar.get_width() for label, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)}
    assert counts == {"Ann": N / 2 - 1, "Anm": 1}


def test_a_formula_is_drawn_against_what_it_should_equal(table):
    ax = drawn(table, finding(7, "total", "decimal point", 99, 90.0, evidence="formula", given=["units", "price"]))
    assert ax.get_xlabel() == "units \u00d7 price"
    assert ax.lines[0].get_xydata().tolist() == [[table.units[7] * table.price[7], 9000]]


def test_a_key_with_too_few_rows_gives_way_to_a_wider_one(table):
    ax = drawn(table, finding(4000, "owner", "misspelling", 99, "Ann", "Anm", "key", ["day", "site"]))
    assert [bar.get_width() for bar in ax.patches] == [N / 2 - 1, 1]
