"""The closed list of what a file may hold. A name here is for ever; the module that it points to may change."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from ellipsa.errors import EllipsaError
from ellipsa.storage import distribution_rules as distributions
from ellipsa.storage import model_rules as models
from ellipsa.storage import table_rules as tables
from ellipsa.storage.distribution_rules import anything, family


class Kind(NamedTuple):
    path: str
    """The class, within the package. It is imported only when a file holds one."""
    check: Callable[[Any], None]

    @property
    def cls(self) -> Any:
        module, _, name = self.path.rpartition(".")
        return getattr(importlib.import_module(f"ellipsa.{module}"), name)


KINDS = {
    "FitInfo": Kind("values.FitInfo", anything),
    "Column": Kind("tables.schema.Column", distributions.column),
    "Schema": Kind("tables.schema.Schema", distributions.schema),
    # One variable
    "Normal": Kind("distributions.normal.Normal", family),
    "NormalMeanPosterior": Kind("distributions.normal.NormalMeanPosterior", family),
    "TruncatedNormal": Kind("distributions.truncated_normal.TruncatedNormal", family),
    "StudentT": Kind("distributions.student_t.StudentT", family),
    "Dirac": Kind("distributions.dirac.Dirac", family),
    "Bernoulli": Kind("distributions.bernoulli.Bernoulli", family),
    "Binomial": Kind("distributions.binomial.Binomial", family),
    "Beta": Kind("distributions.beta.Beta", family),
    "Categorical": Kind("distributions.categorical.Categorical", distributions.categorical),
    "LikelihoodFit": Kind("fit.one_variable.likelihood.LikelihoodFit", distributions.likelihood_fit),
    # Several variables
    "NormalInverseGamma": Kind("distributions.normal_inverse_gamma.NormalInverseGamma", family),
    "Dirichlet": Kind("distributions.dirichlet.Dirichlet", distributions.dirichlet),
    "JointTable": Kind("distributions.joint_table.JointTable", distributions.joint_table),
    "DiagonalCovariance": Kind("linalg.covariance.Diagonal", distributions.diagonal),
    "CholeskyCovariance": Kind("linalg.covariance.Cholesky", distributions.cholesky),
    "SparseInverseCovariance": Kind("linalg.covariance.SparseInverse", distributions.cholesky),
    "SingularCovariance": Kind("linalg.covariance.Singular", distributions.singular),
    "MultivariateNormal": Kind(
        "distributions.multivariate_normal.MultivariateNormal", distributions.multivariate_normal
    ),
    "Moments": Kind("distributions.moments.Moments", distributions.moments),
    "GaussianMixture": Kind("distributions.gaussian_mixture.GaussianMixture", distributions.gaussian_mixture),
    "MixtureStack": Kind("distributions.stack.MixtureStack", distributions.mixture_stack),
    "KernelDensity": Kind("distributions.kernel.density.KernelDensity", distributions.kernel_density),
    "Whitening": Kind("models.whitening.Whitening", models.whitening),
    # Classifiers
    "Classifier": Kind("models.classifier.Classifier", models.classifier),
    "ClassifierInputs": Kind("models.class_densities.Inputs", anything),
    "ParzenWindows": Kind("models.class_densities.ParzenWindows", models.parzen_windows),
    # Regressions
    "LinearRegression": Kind("models.regression.linear.LinearRegression", models.linear_regression),
    "BayesianRegression": Kind("models.regression.bayesian.BayesianRegression", models.bayesian_regression),
    "HeteroscedasticRegression": Kind(
        "models.regression.heteroscedastic.HeteroscedasticRegression", models.heteroscedastic_regression
    ),
    "RegressionEncoding": Kind("models.regression.inputs.Encoding", models.regression_encoding),
    "RegressionInputs": Kind("models.regression.inputs.Inputs", models.regression_inputs),
    "Spline": Kind("models.regression.splines.Spline", models.spline),
    "Design": Kind("models.regression.design.Design", models.design),
    "TargetScaling": Kind("models.regression.curves.Scaling", models.scaling),
    "Curve": Kind("models.regression.curves.Curve", models.curve),
    "LeastSquares": Kind("models.regression.least_squares.LeastSquares", models.least_squares),
    "Precisions": Kind("models.regression.bayesian.Precisions", models.precisions),
    "Predictor": Kind("analyses.prediction.Predictor", models.predictor),
    "HeldOut": Kind("analyses.held_out.HeldOut", anything),
    # The table model
    "TableModel": Kind("table_model.model.TableModel", tables.table_model),
    "TableScales": Kind("table_model.mixture.encoding.Scales", tables.scales),
    "TableEncoding": Kind("table_model.mixture.encoding.Encoding", tables.encoding),
    "TableDensity": Kind("table_model.mixture.density.Density", tables.density),
    "TableRounding": Kind("table_model.filling.rounding.Rounding", tables.rounding),
    "TablePanel": Kind("table_model.rows.scoring.Panel", tables.panel),
    "TableRules": Kind("table_model.filling.rules.Rules", anything),
    "TableLookups": Kind("table_model.filling.rules.Lookups", tables.lookups),
    "TableSums": Kind("table_model.filling.rules.Sums", tables.sums),
    "TableYardstick": Kind("table_model.rows.scoring.Yardstick", tables.yardstick),
    "TableTail": Kind("table_model.rows.scoring.Tail", tables.tail),
    "TableRarities": Kind("table_model.rows.scoring.Rarities", anything),
    "TableScorer": Kind("table_model.rows.scoring.Scorer", anything),
    "ColumnDistribution": Kind("table_model.filling.marginals.ColumnDistribution", tables.column_distribution),
}
_NAMES = {f"ellipsa.{kind.path}": name for name, kind in KINDS.items()}


def name_of(cls: type) -> str:
    name = _NAMES.get(f"{cls.__module__}.{cls.__qualname__}")
    if name is None:
        raise EllipsaError(f"A {cls.__name__} cannot be saved. A model file holds only ellipsa's own models.")
    return name
