"""Transformers: filling missing cells, and whitening."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from ellipsa import fit
from ellipsa.arrays import ColumnKey, Floats
from ellipsa.estimators.base import FLOATS, Adapter, is_frame, seed_of, weights_of
from ellipsa.table_model.filling.imputer import BlockImputer
from ellipsa.tables.opening import open_rows


class _Transformer(OneToOneFeatureMixin, TransformerMixin, Adapter):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Imputer(_Transformer):
    """Fills each missing cell with what `fit.table` expects there, given the rest of its row.

    Unlike `impute`, it also fills the cells that do not apply, since the next step may take no gaps.

    Args:
        ignore: Columns to carry through unfilled.
        categorical: Number columns to treat as categories.
    """

    def __init__(
        self, *, ignore: Sequence[ColumnKey] = (), categorical: Sequence[ColumnKey] = (), random_state: Any = 0
    ) -> None:
        self.ignore, self.categorical, self.random_state = ignore, categorical, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self.model_ = fit.table(
            self._training(X), self.ignore, self.categorical, history=False, rng=seed_of(self.random_state)
        )
        return self

    def transform(self, X: Any) -> Any:
        """An array, except that a frame with categories, dates or labels stays a frame, with its types."""
        X, schema = self._new(X), self.model_.schema
        rows = open_rows(X, like=schema, mixed=True)
        fill = BlockImputer.of(self.model_.filler, rows, 0.95, None, fill_all=True).fill_block
        if schema.all_numbers and len(schema.columns) == self.n_features_in_:
            return rows.map(fill).astype(np.float64 if is_frame(X) else X.dtype, copy=False)
        return rows.filled(fill)


class Whitener(_Transformer):
    """`fit.whitening`: columns that are uncorrelated and have unit variance.

    Attributes:
        components_: (k, d): the matrix W of z = W (x - mean_).
        mean_: (d,)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str = "zca",
        covariance: str = "auto",
        ignore: Sequence[ColumnKey] = (),
        random_state: Any = 0,
    ) -> None:
        # A parameter called `estimator` would be taken for a nested estimator.
        self.n_components, self.method, self.covariance = n_components, method, covariance
        self.ignore, self.random_state = ignore, random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        options = {"weights": weights_of(sample_weight), "ignore": self.ignore, "rng": seed_of(self.random_state)}
        self.model_ = fit.whitening(self._training(X), self.method, self.covariance, self.n_components, **options)
        self.components_, self.mean_ = self.model_.matrix, self.model_.mu
        return self

    def transform(self, X: Any) -> Floats:
        """(n, k). A missing cell counts as its mean given the rest of its row."""
        X = self._new(X)
        return np.asarray(self.model_.transform(X))

    def inverse_transform(self, X: Any) -> Floats:
        """(n, d)"""
        check_is_fitted(self)
        return self.model_.inverse_transform(check_array(X, dtype=FLOATS, ensure_all_finite=False))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """pc1, pc2 and so on for principal components, and otherwise the input's names."""
        names = super().get_feature_names_out(input_features)
        if self.model_.method.startswith("pca"):
            return np.array(self.model_.names, object)
        schema = self.model_.schema
        return names[[schema.source_names.index(name) for name in schema.names]] if schema.source_names else names
