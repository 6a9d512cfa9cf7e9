"""Cells that do not apply: a house without a pool has no pool quality, and a running contract no end date."""

from collections.abc import Collection, Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.table_model.cells.parts import Part
from ellipsa.tables.coding import describe_value
from ellipsa.tables.schema import Schema, listing
from ellipsa.tables.states import state_codes, state_values

# The chance, over all the rules that are tried for a column, that gaps at random pass for one.
_FALSE_ALARM = 1e-3
# Once a column is known to settle blanks, this is the chance that a further one of its values only seems to.
_FURTHER_ALARM = 1e-2
# The share of slips that a rule survives.
_EXCEPTIONS = 0.01
# A number whose values recur this often is an age or a count, and a threshold in it can be part of a form's design.
# A threshold in a measurement or a counter more likely marks where data were lost.
_ROWS_PER_VALUE = 5
_MOST_SOURCES = 3
_MOST = np.finfo(np.float64).max
# A rule explains this share of a column's blanks, or else is one plain range with few blanks outside it. Any other is
# only the far end of a tendency, such as old films to lack their running time.
_EXPLAINED = 0.25


class Blanks(Part):
    """Rule i: where column `sources[i]` lies in `ranges[i]`, column `targets[i]` holds no value."""

    targets: Integers
    sources: Integers
    ranges: Floats
    """Both ends are included. A level is a range of one value."""
    states: Integers
    """The position in `Column.states` of what the cell holds instead, or -1 for nothing."""
    shares: Floats
    """(d,): the share of the rows that have a value in each column."""

    SAVED: ClassVar = {
        "targets": (Integers, "r"),
        "sources": (Integers, "r"),
        "ranges": (Floats, "r2"),
        "states": (Integers, "r"),
        "shares": (Floats, "d"),
    }

    @classmethod
    def of(cls, rules: list[tuple[int, int, float, float, int]], shares: Floats) -> "Blanks":
        table = np.array(rules, np.float64).reshape(-1, 5)
        targets, sources, states = (table[:, at].astype(np.int64) for at in (0, 1, 4))
        return cls(targets, sources, table[:, 2:4].copy(), states, shares)

    def settled(self, values: Floats) -> Integers:
        """(n, d): the rule that leaves each cell without a value, or -1."""
        found = np.full(values.shape, -1)
        for target, source, state in np.unique([self.targets, self.sources, self.states], axis=1).T:
            rules = np.flatnonzero((self.targets == target) & (self.sources == source) & (self.states == state))
            rules = rules[np.argsort(self.ranges[rules, 0])]
            cells = values[:, source]
            nearest = rules[(self.ranges[rules, 0].searchsorted(cells, "right") - 1).clip(0)]
            within = (self.ranges[nearest, 0] <= cells) & (cells <= self.ranges[nearest, 1])
            np.copyto(found[:, target], nearest, where=within & (found[:, target] < 0))
        return found

    @property
    def exclusive(self) -> Booleans:
        """The rules that hold at any value of their source, as a debit leaves no credit."""
        return (self.ranges == [-_MOST, _MOST]).all(axis=1)

    def emptied(self, values: Floats, free: Booleans, lots: Floats) -> Floats:
        """With the `free` cells that do not apply emptied, or given their state.

        Of free cells that exclude each other, the one stays whose lot is least for its column's share of the rows.
        """
        if not len(self.targets):
            return values
        rules = self.settled(values)
        values = np.where(free & (rules >= 0) & ~self.exclusive[rules], state_values(self.states)[rules], values)
        # The last digits of the shares part two columns that are equally full.
        claims = np.where(free, lots / (self.shares + np.linspace(1, 2, len(self.shares)) * 1e-9), -np.inf)
        claims[np.isnan(values)] = np.inf
        for target, source in np.transpose([self.targets, self.sources])[self.exclusive]:
            values[free[:, target] & (claims[:, source] < claims[:, target]), target] = np.nan
        return values

    def ruled_out(self, values: Floats, source: int, candidates: Floats) -> Booleans:
        """(n, candidates): the values of a column under which a cell that the row has would not apply."""
        own = self.sources == source
        within = (self.ranges[own, :1] <= candidates) & (candidates <= self.ranges[own, 1:])
        found = ~np.isnan(values[:, self.targets[own]]) @ within
        return found & ~found.all(axis=1, keepdims=True)

    def places(self, schema: Schema, target: int) -> list[str]:
        """Where a column does not apply, such as "Pool.Area is 0"."""
        found = []
        for source in dict.fromkeys(self.sources[self.targets == target].tolist()):
            column, texts = schema.columns[source], []
            for low, high in self.ranges[(self.targets == target) & (self.sources == source)]:
                edge, words = (high, "at most ") if low == -_MOST else (low, "at least " * bool(high == _MOST))
                # A bound that leaves out its own value lies one float beyond it.
                beyond = np.nextafter(edge, _MOST if low == -_MOST else -_MOST)
                if words and len(repr(beyond)) < len(repr(edge)):
                    edge, words = beyond, "below " if low == -_MOST else "above "
                texts.append("filled" if -low == high == _MOST else words + describe_value(column, edge))
            found.append(f"{column.name} is {'one of ' * (len(texts) > 1)}{listing(texts, 3)}")
        return found

    def contradicted(self, values: Floats) -> Booleans:
        """(n, d): the cells that say that another does not apply, though it has a value."""
        found = np.zeros(values.shape, bool)
        if len(self.targets):
            rules = self.settled(values)
            rows, columns = np.nonzero((rules >= 0) & ~np.isnan(values))
            found[rows, self.sources[rules[rows, columns]]] = True
        return found


class _Found(NamedTuple):
    source: int
    ranges: Floats
    covered: Booleans


def find_blanks(schema: Schema, values: Floats, barred: Collection[int]) -> Blanks:
    """Learn from encoded rows. A `barred` column, such as a time, settles nothing, and nor does a date."""
    empty = np.isnan(values)
    targets = np.flatnonzero(empty.any(axis=0) & ~empty.all(axis=0)).tolist()
    usable = [at for at, column in enumerate(schema.columns) if at not in barred and column.kind != "date"]
    if not targets or not usable:
        return Blanks.of([], 1 - empty.mean(axis=0))
    tallies = {at: np.unique(values[:, at], return_inverse=True) for at in usable}
    # All the sources' values end to end, so that one count tells which sources are worth a look.
    starts = np.cumsum([0, *(len(distinct) for distinct, _ in tallies.values())])
    places = np.column_stack([each for _, each in tallies.values()]) + starts[:-1]
    totals, known = np.bincount(places.ravel()), ~np.isnan(np.concatenate([each for each, _ in tallies.values()]))
    rules, codes = [], state_codes(values)
    for target in targets:
        n_empty = np.bincount(places[empty[:, target]].ravel(), minlength=len(totals))
        hopeful = np.add.reduceat(known & (n_empty > 2) & (n_empty >= (1 - _EXCEPTIONS) * totals), starts[:-1])
        sources = {at: tallies[at] for at, hope in zip(usable, hopeful, strict=True) if hope}
        for state in range(-1, len(schema.columns[target].states)):
            blank = np.isnan(values[:, target]) & (codes[:, target] == state)
            # Where a state is due, a gap is only a state that was lost.
            rest = blank | ~np.isnan(values[:, target])
            for _ in range(_MOST_SOURCES):
                found = [
                    each
                    for source, tally in sources.items()
                    if source != target and blank[rest].any()
                    for each in _ranges(schema, source, *tally, blank, rest, len(usable))
                    if _telling(each, blank, rest)
                ]
                found += _exclusive(empty, target, rest) if state < 0 else []
                if not found:
                    break
                # Of those that explain as much, the shortest to state.
                best = max(found, key=lambda each: (each.covered[rest].sum(), -len(each.ranges)))
                rules += [(target, best.source, low, high, state) for low, high in best.ranges]
                rest &= ~best.covered
    return Blanks.of(rules, 1 - empty.mean(axis=0))


def _exclusive(empty: Booleans, target: int, rest: Booleans) -> list[_Found]:
    """The columns beside whose values the target is blank, in the `rest` of the rows."""
    blank, filled = (np.count_nonzero(~empty[rest & own], axis=0) for own in (empty[:, target], ~empty[:, target]))
    n_blank, n_filled = (rest & empty[:, target]).sum(), (rest & ~empty[:, target]).sum()
    # Against the table's own rate of blanks, which the rule would have to beat by chance.
    rate = (n_blank + 1) / (n_blank + n_filled + 2)
    sure = _log_chances(blank, filled, rate) < np.log(_FALSE_ALARM / empty.shape[1])
    sure &= (filled <= _EXCEPTIONS * np.minimum(blank, n_filled)) & (blank >= _EXPLAINED * n_blank)
    return [_Found(source, np.array([[-_MOST, _MOST]]), ~empty[:, source]) for source in np.flatnonzero(sure).tolist()]


def _telling(rule: _Found, blank: Booleans, rest: Booleans) -> bool:
    plain = len(rule.ranges) == 1 and blank[rest & ~rule.covered].mean() < _EXPLAINED
    return bool(plain or rule.covered[rest & blank].mean() >= _EXPLAINED)


def _ranges(
    schema: Schema, source: int, distinct: Floats, places: Integers, blank: Booleans, rest: Booleans, n_sources: int
) -> Iterator[_Found]:
    """The values of one column at which the `rest` of the rows are blank more surely than chance could make them."""
    size = int(np.count_nonzero(~np.isnan(distinct)))
    totals, blanks = (np.bincount(places[rows], minlength=size)[:size] for rows in (rest, rest & blank))
    filled, least = totals - blanks, np.log(_FALSE_ALARM / n_sources / max(size, 1))
    if not filled.any() or blanks.sum() < 2:
        return
    # A rule has few exceptions, and they are few of the filled cells, as they are not in a column that is nearly empty.
    most = 5 * _EXCEPTIONS * filled.sum()

    def found(chosen: Booleans, ranges: Floats) -> _Found:
        return _Found(source, ranges, np.append(chosen, False)[places])

    always = (filled <= np.minimum(_EXCEPTIONS * totals, most)) & (blanks > 0)
    # The rate of gaps beside another row that is filled, as rows that are alone at their value say nothing of it.
    beside = ~always & (filled > 0)
    gaps, pairs = blanks[beside].sum(), (filled[beside] * (filled[beside] > 1)).sum()
    log_chances = _log_chances(blanks, filled, (gaps + 1) / (gaps + pairs + 2))
    ordered = schema.columns[source].kind == "number" or schema.columns[source].ordered
    if (log_chances[always] < least).any():
        chosen = always & (log_chances < (least if ordered else np.log(_FURTHER_ALARM)))
        yield found(chosen, np.repeat(distinct[:size][chosen, None], 2, axis=1))
    if not ordered:
        return
    for step in (1, -1):
        before, blank_before = filled[::step].cumsum(), blanks[::step].cumsum()
        fits = always[::step] & (before <= np.minimum(_EXCEPTIONS * blank_before, most))
        if not fits.any() or (last := np.flatnonzero(fits)[-1]) == size - 1:
            continue
        after, blank_after = before[last + 1 :] - before[last], blank_before[last + 1 :] - blank_before[last]
        # Against as many rows beyond the threshold, since gaps that merely grow commoner make no rule.
        reach = min((after + blank_after).searchsorted(blank_before[last]), len(after) - 1)
        rate = (blank_after[reach] + 1) / (blank_after[reach] + after[reach] + 2)
        # All that lies off a pile, such as any amount above zero, is no threshold that was chosen.
        sharp = totals.sum() >= _ROWS_PER_VALUE * np.count_nonzero(totals) or last == size - 2
        if sharp and _log_chances(blank_before[last], before[last], rate) < least:
            edge = distinct[:size][::step][last : last + 2]
            inner = np.nextafter(edge[1], edge[0]) if last == size - 2 else edge[0]
            ends = np.sort([-step * _MOST, inner])
            yield found((np.arange(size) <= last)[::step], ends[None])


def _log_chances(blanks: Integers, filled: Integers, rate: float) -> Floats:
    """Chernoff's bound on so many blanks where each cell is blank at this rate."""
    share = (blanks / (blanks + filled).clip(1)).clip(rate, None)
    return blanks * np.log(rate / share) + filled * np.log(
        (1 - rate) / np.maximum(1 - share, np.finfo(np.float64).tiny)
    )
