"""Screening blocks of rows with a fitted table model."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.interface import Components
from ellipsa.table_model.rows.blame import blame
from ellipsa.table_model.rows.reasons import reasons
from ellipsa.tables.arrow import arrow_table, text_array, to_arrow
from ellipsa.tables.rows import Block, Rows

if TYPE_CHECKING:
    from ellipsa.table_model.model import TableModel

_LIKELY = 0.95
# Past the worst cell, a label is named only where another was this likely.
_SURE = 0.95


@dataclasses.dataclass(frozen=True)
class FarGroups:
    """Clumps of flagged rows that lie together, far from the rest."""

    shapes: Components
    radii: Floats
    """(G,): the squared distance from its shape within which a flagged row belongs to a group."""
    sizes: Integers
    """(G,): rows in the whole table, estimated where the fit used a sample."""

    def of(self, numbers: Floats) -> Integers:
        """Each row's group, or -1."""
        distances = kernels.on(numbers).squared_distances(numbers, self.shapes) / self.radii
        return np.where(distances.min(axis=1) <= 1, distances.argmin(axis=1), -1)


@dataclasses.dataclass(frozen=True)
class OwnRows:
    """The rows that a table screened on its own was fitted to, with scores from members that did not see them."""

    positions: Integers
    scores: Floats
    groups: FarGroups | None


@dataclasses.dataclass(frozen=True)
class Screener:
    """Without `own`, p-values are conformal: they rank a row among the rows that the model was fitted to."""

    model: "TableModel"
    alpha: float
    own: OwnRows | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        notes = () if self.model.fit_info is None else self.model.fit_info.notes
        n_rows = self.model.n_reference_rows
        if self.own is None and self.alpha * (n_rows + 1) < 1:
            notes += (
                f"The reference has {n_rows:,.0f} rows, too few for alpha {self.alpha:g}, so p-values under "
                f"1/{n_rows + 1:,.0f} extend into the model's tail.",
            )
        return notes

    def screen(self, rows: Rows) -> Any:
        return rows.frame(lambda block: self.screen_block(block).drop_columns("group"))

    def screen_block(self, block: Block) -> Any:
        """The result's columns as a `pyarrow.Table`, and `group`: a far group's number, counted from 1, or null."""
        model = self.model
        values = model.with_conditions(block.values)
        columns, rarities = model.scorer.rarities.cell_scores(model.density.encoding, values)
        rare = model.scorer.rarities.row_scores(rarities, model.rules, model.rules.broken(values))
        scores = np.maximum(self._joint_scores(block, values), rare)
        # What no fitted row did is a finding, however high the reference's other scores reach.
        unheard_of = rare * (rare >= model.scorer.rarities.slip)
        p_values = np.exp(-(scores if self.own else np.maximum(model.reference.score(scores), unheard_of)))
        if block.strays is not None:
            novelties = model.scorer.rarities.novelties[block.strays.columns]
            np.maximum.at(scores, block.strays.rows, novelties)
            np.minimum.at(p_values, block.strays.rows, np.exp(-novelties))
        flagged = p_values <= self.alpha

        rows = np.flatnonzero(flagged)
        findings = np.zeros((len(rows), values.shape[1]))
        findings[:, columns] = rarities[rows]
        strays = {}
        if block.strays is not None and (found := block.strays.among(rows)) is not None:
            findings[found.rows, found.columns] = model.scorer.rarities.novelties[found.columns]
            strays = dict(zip(zip(found.rows.tolist(), found.columns.tolist(), strict=True), found.texts, strict=True))
        details = self._explain(np.asarray(kernels.to_host(values[rows.tolist()]), np.float64), findings, strays)
        spread = to_arrow(flagged.cumsum() - 1, ~flagged)
        explained = {name: details[name].take(spread) for name in details.column_names}
        return arrow_table({"score": scores, "p_value": p_values, "flagged": flagged, **explained})

    def _joint_scores(self, block: Block, values: Any) -> Floats:
        scorer, encoding = self.model.scorer, self.model.density.encoding
        if self.own is None:
            return scorer.joint_scores(encoding, values, block.complete)
        known = slice(*self.own.positions.searchsorted([block.start, block.start + len(values)]))
        if known.stop - known.start == len(values):
            return self.own.scores[known]
        scores = scorer.joint_scores(encoding, values, block.complete)
        scores[self.own.positions[known] - block.start] = self.own.scores[known]
        return scores

    def _explain(self, values: Floats, findings: Floats, strays: dict[tuple[int, int], str]) -> Any:
        model, encoding = self.model, self.model.density.encoding
        threshold = -math.log(self.alpha)
        # Setting a cell aside would show nothing while another still echoed it.
        rest = np.where(model.rules.echoes(values) & (findings < threshold), np.nan, values)
        ranks = blame(model, rest, findings, threshold)
        rest[ranks > 0] = np.nan
        cells = model.forecast(rest, _LIKELY, median=True)
        rank = ranks[cells.rows, cells.columns]
        order = np.lexsort((-rank, cells.rows))
        cells = cells.take(order[rank[order] > 0])
        # A cell that is as expected was set aside because the whole row is a little off. It is a last resort.
        first = np.diff(cells.rows, prepend=-1) > 0
        off = ~cells.hold(values[cells.rows, cells.columns]) & (first | ~(cells.probabilities < _SURE))
        off |= findings[cells.rows, cells.columns] >= threshold
        cells = cells.take(off | (first & ~np.isin(cells.rows, cells.rows[off])))
        rounding = model.rounding.take(cells.columns)
        lower, upper = rounding.bounded(cells.lower), rounding.bounded(cells.upper)
        cells = cells._replace(
            values=np.where(np.isnan(lower), cells.values, rounding.bounded(cells.values)), lower=lower, upper=upper
        )
        sentences = reasons(
            model.schema, rounding, model.influence, values, ~np.isnan(rest), cells, strays, findings >= threshold
        )

        groups = np.full(len(values), -1)
        if self.own is not None and self.own.groups is not None:
            groups = self.own.groups.of(encoding.encode(values).numbers)
            for row in np.flatnonzero(groups >= 0):
                size = self.own.groups.sizes[groups[row]]
                sentences[row] += f"; one of a group of about {size:,} similar rows, far from the rest"

        worst = cells.take(cells.rows.searchsorted(np.arange(len(values))))
        category = np.array([column.kind == "category" for column in model.schema.columns])[worst.columns]
        return arrow_table(
            {
                "column": text_array(model.schema.names).take(to_arrow(worst.columns)),
                "value": to_arrow(values[worst.rows, worst.columns], category),
                "expected": to_arrow(worst.values, category),
                "lower": worst.lower,
                "upper": worst.upper,
                "reason": sentences,
                "group": to_arrow(groups + 1, groups < 0),
            }
        )
