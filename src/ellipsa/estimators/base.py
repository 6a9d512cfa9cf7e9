"""What the adapters share: scikit-learn's checks of their input, and its conventions for seeds and weights."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ellipsa.arrays import Seed

FLOATS = (np.float64, np.float32)
_FEWEST_ROWS = 2


class Adapter(BaseEstimator):
    model_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _training(self, X: Any) -> Any:
        """`X` as ellipsa takes it, once its columns are recorded."""
        if hasattr(self, "model_"):  # a fit that fails must not leave the last model under the new names
            del self.model_
        return self._validated(X, reset=True, fewest_rows=_FEWEST_ROWS)

    def _new(self, X: Any) -> Any:
        """`X` as ellipsa takes it, once its columns are found to be those of the fit."""
        check_is_fitted(self)
        return self._validated(X, reset=False, fewest_rows=1)

    def _validated(self, X: Any, reset: bool, fewest_rows: int) -> Any:
        """A frame keeps its categories and dates. ellipsa finds infinities itself, on its own pass over the rows."""
        ready = type(X) is np.ndarray and X.dtype in FLOATS and X.ndim == 2 and X.size > 0 and len(X) >= fewest_rows
        options = {"dtype": FLOATS, "ensure_all_finite": False, "ensure_min_samples": fewest_rows}
        return validate_data(self, X, reset=reset, skip_check_array=ready or is_frame(X), **options)


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns")


def seed_of(random_state: Any) -> Seed:
    return int(random_state.randint(2**31)) if isinstance(random_state, np.random.RandomState) else random_state


def weights_of(sample_weight: Any) -> Any:
    """One weight for each row. ellipsa would take a single number or word for the name of a column."""
    return None if sample_weight is None else np.asarray(sample_weight, np.float64)
