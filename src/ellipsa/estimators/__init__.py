"""Adapters that put ellipsa's models in scikit-learn's pipelines and searches. Each keeps its fitted `model_`."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        'ellipsa.estimators needs scikit-learn, the extra ellipsa[sklearn]. In a clone: pip install ".[sklearn]"'
    ) from error

from ellipsa.estimators.densities import KernelDensity, Mixture
from ellipsa.estimators.outliers import OutlierDetector
from ellipsa.estimators.predictors import BayesClassifier, Regressor
from ellipsa.estimators.transformers import Imputer, Whitener

__all__ = ["BayesClassifier", "Imputer", "KernelDensity", "Mixture", "OutlierDetector", "Regressor", "Whitener"]
