"""What el.fix does to tables that need nothing, and how often the check fails a clean table or passes a dirty one."""

import numpy as np

import ellipsa as el
from benchmarks.harness import audit_files, figure, optional


def as_written(path):
    return optional("pandas").read_csv(path, dtype=str, keep_default_na=False)


def quality_changes_to_clean_tables():
    """The unedited tables hold some real errors, so a few of these changes are right."""
    for title, pattern in (("unedited tables", "tables/*"), ("clean copies of the pairs", "pairs/*.clean.*")):
        shares = []
        for path in audit_files(pattern):
            table = as_written(path)
            shares.append(len(el.fix(table).cells) / table.size)
        ours = f"median {np.median(shares):.4%}, worst {max(shares):.4%}"
        figure(f"Cells that `fix` changes in the {len(shares)} {title}", ours, "under 0.1%", max(shares) < 0.001)


def quality_changes_to_its_own_output():
    for path in audit_files("pairs/*.dirty.*"):
        first = el.fix(as_written(path))
        n_first, n_second = len(first.cells), len(el.fix(first.table).cells)
        work = f"Changes by a first and a second `fix` of `{path.name.split('.')[0]}`"
        figure(work, f"{n_first:,}; {n_second:,}", "second under 5% of the first", n_second <= 0.05 * n_first)


def simulated(rng, n_rows):
    """Correlated, skewed and heavy-tailed numbers, with a label that bears on them."""
    group, shared = rng.choice(4, n_rows, p=[0.5, 0.3, 0.15, 0.05]), rng.normal(size=n_rows)
    return {
        "region": np.array(["north", "south", "east", "west"])[group],
        "height": (170 + 8 * shared + 3 * group).round(1),
        "weight": (70 + 9 * shared + 6 * rng.normal(size=n_rows)).round(1),
        "income": rng.lognormal(10 + 0.2 * group, 0.7).round(),
        "change": rng.standard_t(4, n_rows).round(2),
        "visits": rng.poisson(3, n_rows),
    }


def quality_check():
    rng = np.random.default_rng(0)
    for n_rows, n_tables in ((300, 30), (3000, 10), (50_000, 3)):
        tables = [simulated(rng, n_rows) for _ in range(n_tables)]
        n_failed = sum(not el.audit(table).passed for table in tables)
        for table in tables:
            table["height"][0] *= 10
        n_caught = sum(not el.audit(table).passed for table in tables)
        work = f"`screen --check` fails, of {n_tables} simulated tables of {n_rows:,} rows: clean; with one wrong cell"
        figure(work, f"{n_failed}; {n_caught}", f"0; {n_tables}", (n_failed, n_caught) == (0, n_tables))
