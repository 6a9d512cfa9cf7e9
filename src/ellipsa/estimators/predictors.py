"""A classifier and a regressor."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ellipsa import fit
from ellipsa.analyses.prediction import predictor
from ellipsa.arrays import ColumnKey, Floats
from ellipsa.errors import EllipsaError, require_choice
from ellipsa.estimators.base import Adapter, seed_of, weights_of


def _target(y: Any) -> Any:
    if y is None:
        raise EllipsaError("This estimator requires y to be passed, but the target y is None.")
    y = np.asarray(y)
    y = y if y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True)
    if y.dtype.kind == "O" or (y.dtype.kind == "f" and not np.isfinite(y).all()):
        assert_all_finite(y, input_name="y")
    return y


class BayesClassifier(ClassifierMixin, Adapter):
    """`fit.classifier`: a density for each class, and Bayes' rule. `covariance` is its `estimator`."""

    def __init__(
        self,
        density: str = "auto",
        *,
        covariance: str = "auto",
        priors: Any = None,
        calibrate: bool = True,
        window: str = "gaussian",
        ignore: Sequence[ColumnKey] = (),
        categorical: Sequence[ColumnKey] = (),
        random_state: Any = 0,
    ) -> None:
        self.density, self.covariance, self.priors, self.calibrate = density, covariance, priors, calibrate
        self.window, self.ignore, self.categorical, self.random_state = window, ignore, categorical, random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._training(X), _target(y)
        classes = np.unique(y)
        if y.dtype.kind not in "biuU":
            check_classification_targets(classes)
        # ellipsa would take labels that differ only in case for one class, and some words for missing cells.
        positions = np.searchsorted(classes, y)
        priors = self.priors
        if isinstance(priors, dict):
            priors = {position: priors[label] for position, label in enumerate(classes.tolist()) if label in priors}
        options: dict[str, Any] = {"ignore": self.ignore, "categorical": self.categorical, "window": self.window}
        options["rng"] = seed_of(self.random_state)
        self.model_ = fit.classifier(X, positions, self.density, self.covariance, priors, self.calibrate, **options)
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> Any:
        """(n,): the most probable class."""
        X = self._new(X)
        return self.classes_[self.model_.predict(X)]

    def predict_proba(self, X: Any) -> Floats:
        """(n, K), in the order of `classes_`."""
        X = self._new(X)
        return self.model_.predict_proba(X)

    def predict_log_proba(self, X: Any) -> Floats:
        """(n, K), exact where a probability underflows."""
        X = self._new(X)
        return self.model_.predict_log_proba(X)


class Regressor(RegressorMixin, Adapter):
    """A regression with predictive intervals.

    Args:
        model: "bayesian", "linear", "heteroscedastic" or "gaussian_process", as in `fit`, or "auto" for `predict`'s.
        degree: For "bayesian" and "linear".
        mean: With `noise`, for "heteroscedastic": "linear" or "spline".
        random_state: For "auto".
    """

    def __init__(
        self,
        model: str = "bayesian",
        *,
        degree: Any = 1,
        mean: Any = "linear",
        noise: Any = "linear",
        ignore: Sequence[ColumnKey] = (),
        categorical: Sequence[ColumnKey] = (),
        random_state: Any = 0,
    ) -> None:
        self.model, self.degree, self.mean, self.noise, self.random_state = model, degree, mean, noise, random_state
        self.ignore, self.categorical = ignore, categorical

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        fits: dict[str, Any] = {
            "bayesian": partial(fit.bayesian, degree=self.degree),
            "linear": partial(fit.linear, degree=self.degree),
            "heteroscedastic": partial(fit.heteroscedastic, mean=self.mean, noise=self.noise),
            "gaussian_process": fit.gaussian_process,
            "auto": lambda X, y, **columns: predictor(X, y, **columns, rng=seed_of(self.random_state)).model,
        }
        require_choice("model", self.model, fits)
        X, y = self._training(X), _target(y).astype(np.float64, copy=False)
        self.model_ = fits[self.model](
            X, y, weights=weights_of(sample_weight), ignore=self.ignore, categorical=self.categorical
        )
        return self

    @property
    def intercept_(self) -> float:
        return float(self.model_.coef[0])

    @property
    def coef_(self) -> Floats:
        """(n_features_in_,): each column's slope, or 0 if it was not used. `model_.coef` has every term.

        A column with several terms has no one slope, and gets NaN. Trees and Gaussian processes have no `coef_`.
        """
        design, schema = self.model_.curve.design, self.model_.schema
        inputs, powers = design.terms
        sources, width = design.inputs.encoding.sources[inputs[powers > 0]], len(schema.columns)
        slopes = np.bincount(sources, self.model_.coef[powers > 0], width).astype(np.float64)
        slopes[np.bincount(sources, minlength=width) > 1] = np.nan
        by_name = dict(zip(schema.names, slopes, strict=True))
        return np.array([by_name.get(name, 0.0) for name in schema.source_names or schema.names])

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """(n,): the mean, and with `return_std` also the sd that the noise and the model's uncertainty add up to."""
        X = self._new(X)
        result = self.model_.predict(X)
        return (result.mean, np.hypot(result.sd_noise, result.sd_model)) if return_std else result.mean

    def predict_interval(self, X: Any, level: float = 0.95) -> Floats:
        """(n, 2): the bounds that hold a new observation with this probability."""
        X = self._new(X)
        result = self.model_.predict(X, level)
        return np.column_stack([result.lower, result.upper])
