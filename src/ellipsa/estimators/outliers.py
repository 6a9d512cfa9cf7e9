"""Screening rows, as a scikit-learn outlier detector."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import OutlierMixin

from ellipsa.arrays import ColumnKey, Floats, Integers
from ellipsa.distributions.parameters import generator
from ellipsa.errors import require_share
from ellipsa.estimators.base import Adapter, seed_of
from ellipsa.kernels.cpu.hashing import scrambled
from ellipsa.progress import silent
from ellipsa.table_model import fitting
from ellipsa.table_model.cells.finder import Finder
from ellipsa.table_model.rows.screener import Screener
from ellipsa.tables.arrow import to_arrow, to_numpy
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows


class OutlierDetector(OutlierMixin, Adapter):
    """`screen`: flags the rows whose p-value is at most `alpha`, however many or few those are.

    Args:
        alpha: The share of ordinary rows that may be flagged. The default is the customary cut-off for robust
            distances, and is above `screen`'s: scikit-learn expects a few hundred clean rows to yield some outlier.
        novelty: False fits robustly to rows that may hold outliers, and gives those rows the answers of `screen(X)`.
            True takes the rows as a clean reference, like `screen(new, against=X)`.
        ignore: Columns to leave out.
        categorical: Number columns to treat as categories.

    Attributes:
        offset_: log(alpha), the boundary on `score_samples`.
    """

    def __init__(
        self,
        alpha: float = 0.025,
        *,
        novelty: bool = False,
        ignore: Sequence[ColumnKey] = (),
        categorical: Sequence[ColumnKey] = (),
        random_state: Any = 0,
    ) -> None:
        self.alpha, self.novelty, self.random_state = alpha, novelty, random_state
        self.ignore, self.categorical = ignore, categorical

    def fit(self, X: Any, y: Any = None) -> Self:
        require_share("alpha", self.alpha)
        rng = generator(seed_of(self.random_state))
        rows = open_rows(
            self._training(X), mixed=True, ignore=self.ignore, categorical=self.categorical, keep_strays=True
        )
        self._keys, self._groups = np.empty(0, np.int64), None
        if self.novelty:
            self.model_ = fitting.reference_model(rows, rng, silent)
        else:
            # A fitted cell must not vouch for itself, so these rows are screened now and their answers kept.
            self.model_, screener = fitting.own_screener(rows, self.alpha, rng, silent)
            self._keys, firsts = np.unique(_keys_of(rows), return_index=True)
            self._answers = rows.joined(screener.screen_block).take(to_arrow(firsts))
            self._groups = screener.groups
        self.offset_ = math.nextafter(math.log(self.alpha), 0)
        return self

    def score_samples(self, X: Any) -> Floats:
        """(n,): the log of each row's p-value. Lower is stranger."""
        return -to_numpy(self._screened(self._rows(X))["score"])

    def decision_function(self, X: Any) -> Floats:
        """(n,): negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Integers:
        """(n,): -1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Any) -> Any:
        """The frame of `screen`, which names the cell to blame and what was expected there."""
        rows = self._rows(X)
        return rows.library.frame(self._screened(rows).drop_columns("group"), aligned=True)

    def _rows(self, X: Any) -> Rows:
        X = self._new(X)
        return open_rows(X, like=self.model_.schema, mixed=True, keep_strays=True)

    def _screened(self, rows: Rows) -> pa.Table:
        keys = _keys_of(rows)
        known, places = np.isin(keys, self._keys), self._keys.searchsorted(keys)
        if len(self._keys) and known.all():
            return self._answers.take(to_arrow(places))
        screener = Screener(self.model_, Finder.against(self.model_.cells, rows), self.alpha, groups=self._groups)
        result = rows.joined(screener.screen_block)
        if not known.any():
            return result
        places = np.where(known, len(keys) + places, np.arange(len(keys)))
        return pa.concat_tables([result, self._answers]).take(to_arrow(places))


def _keys_of(rows: Rows) -> Any:
    """(n,): a 64-bit hash of each row."""

    def hashed(block: Block) -> Any:
        bits = np.where(np.isnan(block.values), np.inf, block.values + 0.0).view(np.int64)
        return scrambled((bits + scrambled(np.arange(bits.shape[1]))).ravel()).reshape(bits.shape).sum(axis=1)

    return rows.map(hashed)
