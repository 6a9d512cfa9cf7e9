"""Neighbours in time within an entity, such as the hours before and after at one weather station."""

import itertools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.hashing import factorize, paired, scrambled
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.numbers import Numbers, number_keys
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.texts import Texts

N_SUMMARIES = 3
AROUND, BESIDE, SWING = range(N_SUMMARIES)
# An entity and a time should name one row, but for some errors and repeats.
_DISTINCT = 0.9
# A panel has rows at this share of its places. Two entities at times that hardly repeat would fill half of them.
_FULL = 0.7
# A column is a series where it is correlated this much with its own last value.
_LEAST_CORRELATION = 0.3
# A later choice of columns, which is the less plain one, must be this much better.
_BETTER = 1.1
# A year, month, day, hour and minute, in units that keep their order. A time in one column is only scaled.
_PARTS = np.array([384, 32, 1, 1 / 32, 1 / 2048])
# The three neighbours on each side must lie within this many steps, which allows for a missing row or two.
_REACHES = np.array([4.5, 3.5, 2.5, 2.5, 3.5, 4.5])
_MOST_TIMES, _MOST_ENTITIES, _SHORTEST = 4, 6, 4


class Series(Part):
    times: tuple[int, ...]
    """The columns that order the rows, such as a year and a month. None of them where the table is no series."""
    entities: tuple[int, ...]
    columns: tuple[int, ...]
    """Those that follow their neighbours."""
    panel: bool = False
    """Whether most entities have a row at most times."""
    step: float = 0.0
    """The time between neighbours, which nine in ten keep within."""

    SAVED: ClassVar = {
        **dict.fromkeys(("times", "entities", "columns"), tuple[int, ...]),
        "panel": bool,
        "step": float,
    }

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.times + self.entities

    def neighbours(self, rows: EncodedRows) -> dict[int, Floats]:
        """For each column, (3, rows) in normal scores, or NaN.

        AROUND is the median of two neighbours on each side, which one wrong neighbour does not move. BESIDE stands
        in for it at either end of a series. SWING is how much those neighbours differ. A panel's entity and
        time columns have (1, rows): 1 where another row has the same place.
        """
        if not self.columns:
            return {}
        order, entities = self.order(rows)
        found, moments = {}, self.moments(rows)[order]
        if self.panel:
            repeats, clashes = (np.diff(entities) == 0) & (np.diff(moments) == 0), np.zeros((1, len(rows)))
            clashes[0, order[1:][repeats]] = clashes[0, order[:-1][repeats]] = 1
            found = dict.fromkeys(self.inputs, clashes)
        for column in self.columns:
            scores = rows.written[column].scores[order]
            present = ~np.isnan(scores)
            # A blank row looks at its neighbours too, so that it can be filled.
            ranks = np.cumsum(present) - present
            known, owners = np.pad(scores[present], 3), np.pad(entities[present], 3, constant_values=-1)
            shifted = [ranks + 3 + shift + present * (shift >= 0) for shift in range(-3, 3)]
            times = np.pad(moments[present], 3)
            reaches = zip(shifted, self.step * _REACHES, strict=True)
            close = ((owners[at] == entities) & (abs(times[at] - moments) <= reach) for at, reach in reaches)
            near = [np.where(each, known[at], np.nan) for each, at in zip(close, shifted, strict=True)]
            before, after = near[2], near[3]
            far_before, far_after = (
                np.where(np.isnan(far), other, far) for far, other in ((near[1], after), (near[4], before))
            )
            low = np.maximum(np.minimum(before, far_before), np.minimum(after, far_after))
            high = np.minimum(np.maximum(before, far_before), np.maximum(after, far_after))
            side = [np.fmax(near[2 - step], near[3 + step]) for step in range(3)]
            middle = np.clip(side[0], np.minimum(side[1], side[2]), np.maximum(side[1], side[2]))
            beside = np.where(np.isnan(low), middle, np.nan)
            found[column] = np.full((N_SUMMARIES, len(rows)), np.nan)
            found[column][:, order] = (low + high) / 2, beside, abs(after - before) + abs(high - low)
        return found

    def order(self, rows: EncodedRows) -> tuple[Integers, Integers]:
        """The rows that have a place, by entity and time, and the entity of each."""
        moments, entities = self.moments(rows), _entities(rows, self.entities)
        placed = np.flatnonzero(~np.isnan(moments) & (entities >= 0))
        # One key of whole numbers sorts far quicker than three do, and few rows share a place.
        ranks = np.unique(moments[placed], return_inverse=True)[1]
        places = paired(entities[placed], ranks)
        order = np.argsort(places)
        shared = np.flatnonzero(np.diff(places[order]) == 0)
        shared = np.union1d(shared, shared + 1)
        tied = order[shared]
        ties = np.sum([rows.filled(at)[placed[tied]] for at in self.columns], axis=0)
        order[shared] = tied[np.lexsort([tied, ties, places[tied]])]
        order = placed[order]
        return order, entities[order]

    def moments(self, rows: EncodedRows) -> Floats:
        return _PARTS[: len(self.times)] @ np.array([rows.written[at].numbers for at in self.times])


def fit_series(rows: EncodedRows, marginals: Sequence[Numbers | Texts], clocks: Sequence[tuple[int, ...]]) -> Series:
    """`clocks` are the dates, each in one column or several. Any evenly spaced whole numbers may count time too."""
    numbers = [at for at, marginal in enumerate(marginals) if isinstance(marginal, Numbers)]
    counters = [(at,) for at in numbers if (at,) not in clocks and _counts(rows.written[at].numbers, marginals[at])]
    keys = [
        at
        for at, each in enumerate(marginals)
        if len(each.counts) > 1 and each.counts[each.counts >= _SHORTEST].sum() > each.n / 2
    ]
    keys.sort(key=lambda at: (not isinstance(marginals[at], Texts), -len(marginals[at].counts)))
    best, most = Series((), (), ()), 0.0
    for times in [*clocks, *counters][:_MOST_TIMES]:
        moments = Series(times, (), ()).moments(rows)
        hashes = scrambled(number_keys(moments))
        for entities in itertools.chain([()], ((at,) for at in keys[:_MOST_ENTITIES] if at not in times)):
            if len(factorize(hashes + _entities(rows, entities))[0]) < _DISTINCT * len(rows):
                continue
            others = tuple(at for at in numbers if at not in times + entities)
            if not others:
                continue
            order, owners = Series(times, entities, others).order(rows)
            if not len(order):
                continue
            scores = np.nan_to_num([rows.written[at].scores[order] for at in others])
            starts = np.flatnonzero(np.diff(owners, prepend=-1))
            sizes = np.diff(starts, append=len(owners))
            # An entity's level is no sign of an order in time, and its key predicts it anyway.
            scores -= np.repeat(np.add.reduceat(scores, starts, axis=1) / sizes, sizes, axis=1)
            lagged = (scores[:, 1:] * scores[:, :-1]) @ (owners[1:] == owners[:-1])
            correlations = np.clip(lagged / np.maximum((scores**2).sum(axis=1), 1), 0, 0.999)
            following = correlations > max(_LEAST_CORRELATION, 3 / np.sqrt(len(order) + 1))
            if (gain := -np.log1p(-(correlations[following] ** 2)).sum()) > _BETTER * most:
                n_places = len(factorize(hashes)[0]) * len(factorize(owners)[0])
                columns = tuple(np.array(others)[following].tolist())
                step = float(np.quantile(np.diff(moments[order])[owners[1:] == owners[:-1]], 0.9))
                panel = bool(entities) and len(order) > _FULL * n_places
                best, most = Series(times, entities, columns, panel, step), gain
    return best


def _counts(numbers: Floats, marginal: Numbers | Texts) -> bool:
    assert isinstance(marginal, Numbers)
    if marginal.step < 1:
        return False
    gaps = np.diff(marginal.atoms[marginal.counts > 1] if marginal.counts.sum() > marginal.n / 2 else np.sort(numbers))
    return len(gaps) >= _SHORTEST and np.mean(gaps == np.nanmedian(gaps)) >= _DISTINCT


def _entities(rows: EncodedRows, columns: tuple[int, ...]) -> Integers:
    """By the rows' own texts, so that an entity which the model has not met is followed too."""
    if not columns:
        return np.zeros(len(rows), np.int64)
    (column,) = columns
    numbers = rows.written[column].numbers
    if column in rows.words and np.isnan(numbers).all():
        return rows.words[column].positions
    return np.where(np.isnan(numbers), -1, factorize(number_keys(numbers))[1])
