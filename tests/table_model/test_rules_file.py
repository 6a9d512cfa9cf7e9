import numpy as np
import pyarrow as pa
import pytest

from ellipsa import EllipsaError
from ellipsa.table_model.rules.file import accept, read_rules
from ellipsa.tables.opening import open_rows

TABLE = {
    "id": ["a1", "a2", "a2", "a4", "b"],
    "unit price": ["0.1", "2.50", "-3", "", "900"],
    "tax": [0.2, 0.5, 0.0, 1.0, 1.0],
    "total": [0.3, 3.0, 7.0, 1.0, 901.0],
    "region": ["NA", "EU", "EU", "eu", None],
    "currency": ["USD", "EUR", "USD", "EUR", "EUR"],
    "day": ["2024-01-31 10:00", "2024-01-02 00:00", "2024-02-01 00:00", "soon", "2023-12-31 00:00"],
}
FINDINGS = pa.schema(
    {"row": pa.int64(), "column": pa.string(), "value": pa.string(), "probability": pa.float64()}
    | {"suggestion": pa.string(), "kind": pa.string(), "log_odds": pa.float64()}
)


def applied(tmp_path, text, findings=()):
    (tmp_path / "r.toml").write_text(text)
    rows = open_rows(TABLE, mixed=True, keep_strays=True)
    rules = read_rules(tmp_path / "r.toml").prepared(rows)
    return rules.applied(pa.Table.from_pylist(list(findings), FINDINGS), rows.collect(), rows.layout).to_pylist()


def holds(condition):
    return f"[[conditions]]\nholds = '''{condition}'''"


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("[columns.id]\nunique = true", [1, 2]),
        ("[columns.id]\npattern = 'a\\d'", [4]),
        ("[columns.'unit price']\nmin = 0\nmax = 500", [2, 4]),
        ("[columns.'unit price']\nrequired = true", [3]),
        ("[columns.total]\nkind = 'integer'", [0]),
        ("[columns.day]\nkind = 'date'", [3]),
        ("[columns.day]\nmin = 2024-01-01\nmax = 2024-01-31", [2, 4]),
        ("[columns.region]\nlabels = ['NA', 'EU']\nrequired = true", [3, 4]),
        ("[[unique]]\ncolumns = ['tax', 'currency']", [3, 4]),
        ("[[lookups]]\nkey = 'region'\ncolumn = 'currency'\nvalues = {NA = 'USD', EU = 'EUR'}", [2]),
        ("[[lookups]]\nkey = 'id'\ncolumn = 'unit price'\nvalues = {a2 = 2.5}", [2]),
        (holds("total = `unit price` + tax"), [2]),
        (holds('if region = "EU" then currency != "USD" '), [2]),
        (holds('if region = "NA" then tax > 1'), [0]),
        (holds("0 < tax <= 0.5 or missing(region)"), [2, 3]),
        (holds('day >= "2024-01-02" and currency in ["USD", "EUR"]'), [4]),
        (holds('len(id) = 2 and not matches(id, "a\\d") or abs(max(tax, total)) < 5'), [2, 4]),
        ("[columns.'unit price']\nmax = 1\n[accepted]\n'unit price' = [2.5]", [4]),
    ],
)
def test_the_rows_that_break_a_rule(tmp_path, text, rows):
    assert [line["row"] for line in applied(tmp_path, text)] == rows


def test_the_models_suspect_takes_the_blame_and_keeps_its_suggestion(tmp_path):
    suspect = {"row": 2, "column": "unit price", "value": "-3", "probability": 0.8, "suggestion": "7", "log_odds": 1.4}
    (line,) = applied(tmp_path, holds("total = `unit price` + tax"), [suspect])
    assert (line["column"], line["suggestion"], line["probability"]) == ("unit price", "7", 1)
    assert line["kind"] == "broken rule"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("[columns.tax]\nmin = 0\nmaxx = 3", 3, "maxx"),
        ("[columns.id]\nlabels = [\n'a',\n'b',\n]\n\n[columns.taxi]\nmin = 0", 8, "no column 'taxi'"),
        ("[columns.tax]\nmin = 'low'", 2, "neither a number nor a date"),
        ("[columns.tax]\nmin = 2\nmax = 1", 3, "below min"),
        ("[columns.tax]\nrequired = 'yes'", 2, "true or false"),
        ("[columns.id]\npattern = '(a'", 2, "pattern"),
        ("\n[columns.tax\nmin = 0", 2, "TOML"),
        ("[conditions]\nholds = 'tax > 0'", 1, "[[conditions]]"),
        (holds("tax > 0") + "\n" + holds("tax >"), 4, "cannot be read"),
        (holds("tax + 1"), 2, "must compare"),
        (holds("tax.real > 0"), 2, "may hold only"),
        (holds("print(tax) > 0"), 2, "may hold only"),
        (holds("-" * 5000 + "tax > 0"), 2, "cannot be read"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_names_its_line(tmp_path, text, line, words):
    with pytest.raises(EllipsaError, match=rf"line {line}\b") as error:
        applied(tmp_path, text)
    assert words in str(error.value)


def test_accepted_values_keep_the_comments_and_hide_people(tmp_path):
    path = tmp_path / "r.toml"
    path.write_text("# mine\n[columns.id]\npattern = 'a\\d'  # ours\n")
    accept(path, [("id", "b"), ("total", np.float64(901)), ("total", "901")], personal=["id"])
    text = path.read_text()
    assert "# mine" in text and "# ours" in text and '"b"' not in text and text.count("901") == 1
    suspect = {"row": 4, "column": "total", "value": "901.00", "probability": 0.9, "log_odds": 2.2}
    assert applied(tmp_path, text, [suspect]) == []
