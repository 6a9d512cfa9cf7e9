"""Finding the relations that all but one row in a hundred keep exactly."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.table_model.filling.rules import TOLERANCE, Lookups, Rules, Sums
from ellipsa.table_model.mixture.encoding import Encoding
from ellipsa.table_model.mixture.ensembles import thinned

_MOST_ROWS = 3000
_BROKEN_SHARE = 0.01
# A relation that fewer rows bear out may be chance.
_LEAST_SUPPORT = 20
_ROWS_PER_ENTRY = 3


def find_rules(straight: Encoding, values: Floats) -> Rules:
    """`values` are distinct rows, and `straight` an encoding of them with no bend."""
    values = values[thinned(len(values), _MOST_ROWS)]
    return Rules(_find_lookups(straight, values), _find_sums(straight, values))


def _may_break(n_rows: int) -> float:
    return max(1, _BROKEN_SHARE * n_rows)


def _find_lookups(encoding: Encoding, values: Floats) -> Lookups:
    sizes = np.diff(encoding.level_starts)
    found = []
    for target in encoding.modelled if len(sizes) else ():
        observed = values[~np.isnan(values[:, target])]
        distinct, codes = np.unique(observed[:, target], return_inverse=True)
        for key, size in zip(encoding.category_columns, sizes, strict=True):
            if key == target or len(distinct) > size + _may_break(len(observed)):
                continue
            both = ~np.isnan(observed[:, key])
            cells = observed[both, key].astype(int) * len(distinct) + codes[both]
            counts = np.bincount(cells, minlength=size * len(distinct)).reshape(size, -1)
            modal, totals = counts.max(axis=1), counts.sum(axis=1)
            # Rows that the key gets right and a guess would not, past the one row that makes each entry.
            support = (modal - 1).clip(0).sum() - counts.sum(axis=0).max()
            if support >= _LEAST_SUPPORT and (totals - modal).sum() <= _may_break(totals.sum()):
                shown = (modal >= _ROWS_PER_ENTRY) & (modal >= 0.75 * totals)
                found.append((key, target, np.where(shown, distinct[counts.argmax(axis=1)], np.nan)))
    found.sort(key=lambda rule: (encoding.ranks[rule[0]], encoding.ranks[rule[1]]))
    entries = np.full((len(found), sizes.max(initial=0)), np.nan)
    for row, (_, _, known) in zip(entries, found, strict=True):
        row[: len(known)] = known
    keys, targets = np.array([rule[:2] for rule in found], np.int64).reshape(-1, 2).T.copy()
    return Lookups(keys, targets, entries)


def _find_sums(encoding: Encoding, values: Floats) -> Sums:
    """A row that breaks an identity has a high leverage, so such rows are dropped until the identity shows."""
    width = values.shape[1]
    columns = encoding.number_columns[np.argsort(encoding.ranks[encoding.number_columns])]
    values = values[~np.isnan(values[:, columns]).any(axis=1)]
    spreads = np.ones(width)
    spreads[encoding.number_columns] = encoding.scales.spreads
    best = Sums(np.zeros((0, width)), np.zeros(width), spreads, np.zeros(0, np.int64))
    rows = values[(np.abs(encoding.encode(values).numbers) < 1e4).all(axis=1)]
    for _ in range(4):
        if len(columns) < 2 or len(rows) < _LEAST_SUPPORT + 2 * len(columns):
            break
        centres = np.zeros(width)
        centres[columns] = rows[0, columns] + (rows[:, columns] - rows[0, columns]).mean(axis=0)
        standard = (rows[:, columns] - centres[columns]) / spreads[columns]
        variances, axes = np.linalg.eigh(standard.T @ standard / len(rows))
        flat = variances < (TOLERANCE / 10) ** 2 + 1e-14 * variances[-1]
        terms = np.zeros((flat.sum(), width))
        terms[:, columns], pivots = _reduced(axes.T[flat])
        sums = Sums(terms, centres, spreads, columns[pivots])
        held = sums.broken(values, TOLERANCE / 10).sum(axis=0) <= _may_break(len(values))
        held &= np.count_nonzero(terms, axis=1) > 1
        if held.sum() > len(best.totals):
            best = sums._replace(terms=terms[held], totals=sums.totals[held])
        leverages = ((standard @ axes[:, ~flat]) ** 2 / variances[~flat]).sum(axis=1)
        rows = rows[np.argsort(leverages)[: -int(_may_break(len(values)))]]
    return best


def _reduced(basis: Floats) -> tuple[Floats, Integers]:
    """The same space in rows that each have a column to themselves, with its coefficient 1, and those columns."""
    pivots = []
    for row in range(len(basis)):
        weights = np.square(basis[row:]).sum(axis=0)
        pivot = int((weights >= 0.999 * weights.max()).argmax())
        # An orthogonal change of the rows left, which gathers the pivot's column into the first of them.
        basis[row:] = np.linalg.qr(basis[row:, pivot, None], mode="complete")[0].T @ basis[row:]
        pivots.append(pivot)
    terms = np.linalg.solve(basis[:, pivots], basis) if pivots else basis
    return np.where(np.abs(terms) > TOLERANCE / 10, terms, 0), np.array(pivots, np.int64)
