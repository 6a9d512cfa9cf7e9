"""Which pairs of columns stay dependent given all the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from ellipsa.arrays import Booleans, ColumnKey, Floats, TableLike
from ellipsa.distributions.moments import Moments
from ellipsa.errors import EllipsaError, require_share
from ellipsa.fit.covariance.gaussians import open_source
from ellipsa.fit.covariance.partial_correlations import partial_correlations
from ellipsa.progress import Progress, reporting
from ellipsa.tables.arrow import arrow_table, text_array, to_arrow
from ellipsa.tables.libraries import ARROW
from ellipsa.tables.opening import open_rows


def graph(
    table: TableLike | Moments,
    fdr: float = 0.05,
    *,
    level: float = 0.95,
    weights: Any = None,
    ignore: Sequence[ColumnKey] = (),
    progress: Progress = None,
) -> Any:
    """Test each pair of number columns for dependence given all the others. Categories and dates are left out.

    With under 1.5 rows a column, a pair is instead conditioned on its neighbours in the graphical lasso, which comes
    to the same thing where the graph is sparse. A column that is an exact function of earlier ones is joined to those,
    with a partial correlation of 1 or -1, and to no other.

    Args:
        fdr: The expected share of false edges among those reported (Benjamini, Krieger and Yekutieli, 2006).
        level: The coverage of each interval.

    Returns:
        A frame with a line per pair, in column order: a, b, partial_correlation, lower, upper, p_value, edge.
    """
    require_share("fdr", fdr)
    require_share("level", level)
    with reporting(progress) as report:
        if not isinstance(table, Moments | np.ndarray):
            rows = open_rows(table, mixed=True, weights=weights, ignore=ignore, report=report)
            table = rows.select([place for place, column in enumerate(rows.schema.columns) if column.kind == "number"])
        source = open_source(table, weights, ignore, report)
        if len(source.schema.columns) < 2:
            raise EllipsaError("The table has under two columns of numbers, so it has no pairs. Give at least two.")
        estimate = partial_correlations(source, report)

    a, b = np.triu_indices(len(source.schema.columns), 1)
    partials, freedom = estimate.values[a, b] + 0.0, estimate.freedom[a, b]
    exact, tested = np.isinf(freedom), (freedom > 0) & np.isfinite(freedom)
    p_values = np.where(exact, 0.0, 1.0)
    p_values[tested] = special.betainc(freedom[tested] / 2, 0.5, 1 - partials[tested] ** 2)
    edges = exact.copy()
    edges[tested] = _discoveries(p_values[tested], fdr)
    lower, upper = _intervals(partials, freedom, level)

    names = text_array(source.schema.names)
    pairs = {"a": names.take(to_arrow(a)), "b": names.take(to_arrow(b))}
    results = {"partial_correlation": partials, "lower": lower, "upper": upper, "p_value": p_values, "edge": edges}
    return (ARROW if isinstance(source, Moments) else source.library).frame(arrow_table(pairs | results))


def _discoveries(p_values: Floats, fdr: float) -> Booleans:
    """A first step-up estimates how many pairs are independent, so that a dense graph does not cost power."""
    first = _step_up(p_values, fdr / (1 + fdr))
    return first if first.all() else _step_up(p_values, fdr / (1 + fdr) / (1 - first.mean()))


def _step_up(p_values: Floats, fdr: float) -> Booleans:
    ordered = np.sort(p_values)
    passing = ordered[ordered * len(ordered) <= fdr * np.arange(1, len(ordered) + 1)]
    return p_values <= passing.max(initial=-1)


def _intervals(partials: Floats, freedom: Floats, level: float) -> tuple[Floats, Floats]:
    """Fisher's z, whose variance is 1 / (freedom - 1), carried back by the addition formula of tanh."""
    known = freedom > 1
    reach = np.tanh(special.ndtri((1 + level) / 2) / np.sqrt(np.where(known, freedom - 1, np.inf)))
    reach = np.minimum(reach, np.nextafter(1, 0))
    lower, upper = (partials - reach) / (1 - partials * reach), (partials + reach) / (1 + partials * reach)
    return np.where(known, lower, -1), np.where(known, upper, 1)
