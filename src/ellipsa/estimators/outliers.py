"""Screening rows, as a scikit-learn outlier detector."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from ellipsa.arrays import ColumnKey, Floats, Integers
from ellipsa.distributions.parameters import generator
from ellipsa.errors import require_share
from ellipsa.estimators.base import Adapter, seed_of
from ellipsa.progress import silent
from ellipsa.table_model import fitting
from ellipsa.table_model.rows.screener import Screener
from ellipsa.tables.arrow import to_numpy
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows

_SMALLEST = float(np.finfo(np.float64).smallest_subnormal)


class OutlierDetector(OutlierMixin, Adapter):
    """`screen`: flags the rows whose p-value is at most `alpha`, however many or few those are.

    Args:
        alpha: The share of ordinary rows that may be flagged. The default is the customary cut-off for robust
            distances, and is above `screen`'s: scikit-learn expects a few hundred clean rows to yield some outlier.
        novelty: False fits robustly to rows that may hold outliers, and gives those rows the answers of `screen(X)`.
            True takes the rows as a clean reference, like `screen(new, against=X)`.
        categorical: Number columns to treat as categories.

    Attributes:
        offset_: log(alpha), the boundary on `score_samples`.
    """

    def __init__(
        self,
        alpha: float = 0.025,
        *,
        novelty: bool = False,
        categorical: Sequence[ColumnKey] = (),
        random_state: Any = 0,
    ) -> None:
        self.alpha, self.novelty, self.categorical, self.random_state = alpha, novelty, categorical, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        require_share("alpha", self.alpha)
        rng = generator(seed_of(self.random_state))
        rows = open_rows(self._training(X), mixed=True, categorical=self.categorical, keep_strays=True)
        if self.novelty:
            self._screener = Screener(fitting.table(rows, rng=rng), self.alpha)
        else:
            self._screener = fitting.own_screener(rows, self.alpha, rng, silent)
        if (own := self._screener.own) is not None:
            self._keys, firsts = np.unique(_keys_of(rows.collect().values[own.positions]), return_index=True)
            self._held_out_scores = own.scores[firsts]
        self.model_, self.offset_ = self._screener.model, math.nextafter(math.log(self.alpha), 0)
        return self

    def score_samples(self, X: Any) -> Floats:
        """(n,): the log of each row's p-value. Lower is stranger."""
        return self._rows(X).map(self._log_p_values)

    def decision_function(self, X: Any) -> Floats:
        """(n,): negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Integers:
        """(n,): -1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Any) -> Any:
        """The frame of `screen`, which names the cell to blame and what was expected there."""
        return self._rows(X).frame(self._screen_block)

    def _rows(self, X: Any) -> Rows:
        X = self._new(X)
        return open_rows(X, like=self.model_.schema, mixed=True, keep_strays=True)

    def _log_p_values(self, block: Block) -> Floats:
        result = self._screen_block(block)
        scores, p_values = to_numpy(result["score"]), to_numpy(result["p_value"])
        # Where the p-value underflows, the score still ranks the rows.
        return np.log(p_values.clip(_SMALLEST)) - np.where(p_values > 0, 0, scores)

    def _screen_block(self, block: Block) -> Any:
        """A row of the fit keeps the score that it got from mixtures that had not seen it."""
        screener = self._screener
        if screener.own is not None:
            keys = _keys_of(block.values)
            places = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
            known = np.flatnonzero(self._keys[places] == keys)
            own = dataclasses.replace(
                screener.own, positions=block.start + known, scores=self._held_out_scores[places[known]]
            )
            screener = dataclasses.replace(screener, own=own)
        return screener.screen_block(block).drop_columns("group")


def _keys_of(values: Floats) -> Any:
    """(n,): a 64-bit hash of each row."""
    bits = np.where(np.isnan(values), np.inf, values + np.float64(0)).view(np.uint64)
    bits ^= bits >> 32
    bits *= 0x9E3779B97F4A7C15
    bits ^= bits >> 29
    return bits @ (2 * np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64) + 1)
