"""What must hold of stored classifiers and regressions, and of their parts."""

from typing import Any

import numpy as np

from ellipsa.consistency import (
    covers,
    finite,
    indices,
    level_table,
    non_negative,
    positive,
    require,
    same_count,
    shaped,
    sums_to_one,
)
from ellipsa.storage.kinds import Kind, Migrations


def parzen_windows(it: Any) -> None:
    same_count("columns", *(density.dim for density in it.densities))
    if it.level_shares is not None:
        non_negative(it, level_shares=(len(it.level_shares), len(it.densities)))


def classifier(it: Any) -> None:
    inputs, n_classes = it.inputs, len(it.target.levels)
    level_table(it.schema, inputs.numbers, inputs.categories, inputs.level_starts)
    non_negative(it, priors=(n_classes,), sharpness=())
    positive(it, knee=())
    sums_to_one("priors", it.priors.sum())
    same_count("members", len(it.members), len(it.member_weights))
    sums_to_one("member_weights", sum(it.member_weights.values()))
    require(min(it.member_weights.values()) > 0, "a member has no weight")
    width, n_levels = max(1, len(inputs.numbers)), inputs.level_starts[-1]
    for member in it.members:
        if hasattr(member, "densities"):
            same_count("classes", len(member.densities), n_classes)
            same_count("columns", member.densities[0].dim, width)
            same_count("levels", 0 if member.level_shares is None else len(member.level_shares), n_levels)
        else:
            same_count("classes", len(member), n_classes)
            covers(member, width, n_levels)


def regression_encoding(it: Any) -> None:
    columns = it.schema.columns
    indices(it, "sources", len(columns))
    shaped(it, levels=it.sources.shape)
    for source, level in zip(it.sources.tolist(), it.levels.tolist(), strict=True):
        allowed = range(len(columns[source].levels)) if columns[source].kind == "category" else [-1]
        require(level in allowed, "levels are out of range")
    require(it.categories or it.sources.tolist() == list(range(len(columns))), "sources do not list the columns")


def regression_inputs(it: Any) -> None:
    shape = it.encoding.sources.shape
    finite(it, means=shape, correlation=shape * 2)
    non_negative(it, sds=shape)
    require(not len(it.means) or it._covariance.full_rank, "the inputs' correlation is singular")


def spline(it: Any) -> None:
    finite(it, knots=(max(2, it.knots.size),))
    require(np.all(np.diff(it.knots) > 0), "knots do not ascend")


def design(it: Any) -> None:
    require(it.degree >= 0, "degree is negative")
    powered = it.terms.inputs[it.terms.powers > 0].tolist()
    require(all(each.input in powered for each in it.splines), "a spline is over an input that is not there")


def scaling(it: Any) -> None:
    finite(it, centre=())
    positive(it, scale=())


def curve(it: Any) -> None:
    finite(it, coefficients=(it.design.width,))
    shaped(it, root=(it.design.width,) * 2)


def least_squares(it: Any) -> None:
    finite(it, factor=(len(it.factor),) * 2, count=())


def precisions(it: Any) -> None:
    non_negative(it, prior=())
    positive(it, noise=())


def linear_regression(it: Any) -> None:
    shaped(it, refined_coef=it.curve.design.terms.powers.shape)
    require(not it.noise_variance < 0, "noise_variance is negative")


def bayesian_regression(it: Any) -> None:
    same_count("coefficients", it.curve.design.width, len(it.squares.factor) - 1)
    positive(it, noise_variance=())


def heteroscedastic_regression(it: Any) -> None:
    mean, noise = it.curve.design, it.noise_curve.design
    shaped(it, curve_df=(len(mean.splines),), noise_curve_df=(len(noise.splines),))
    positive(it, widening=())
    _same_columns(mean.inputs.encoding.schema, noise.inputs.encoding.schema)


def predictor(it: Any) -> None:
    require(0 < it.level < 1, "level is not between 0 and 1")
    _same_columns(it.schema, it.model.schema)
    require((it.target.kind == "category") == hasattr(it.model, "priors"), "the model does not suit the target")


def _same_columns(first: Any, second: Any) -> None:
    sizes = [[len(column.levels) for column in schema.columns] for schema in (first, second)]
    require(sizes[0] == sizes[1], "the parts disagree on the columns")


KINDS = {
    # Classifiers
    "Classifier": Kind("models.classifier.Classifier", classifier),
    "ClassifierInputs": Kind("models.class_densities.Inputs"),
    "ParzenWindows": Kind("models.class_densities.ParzenWindows", parzen_windows),
    # Regressions
    "LinearRegression": Kind("models.regression.linear.LinearRegression", linear_regression),
    "BayesianRegression": Kind("models.regression.bayesian.BayesianRegression", bayesian_regression),
    "HeteroscedasticRegression": Kind(
        "models.regression.heteroscedastic.HeteroscedasticRegression", heteroscedastic_regression
    ),
    "RegressionEncoding": Kind("models.regression.inputs.Encoding", regression_encoding),
    "RegressionInputs": Kind("models.regression.inputs.Inputs", regression_inputs),
    "Spline": Kind("models.regression.splines.Spline", spline),
    "Design": Kind("models.regression.design.Design", design),
    "TargetScaling": Kind("models.regression.curves.Scaling", scaling),
    "Curve": Kind("models.regression.curves.Curve", curve),
    "LeastSquares": Kind("models.regression.least_squares.LeastSquares", least_squares),
    "Precisions": Kind("models.regression.bayesian.Precisions", precisions),
    "Predictor": Kind("analyses.prediction.Predictor", predictor),
    "HeldOut": Kind("analyses.held_out.HeldOut"),
}
MIGRATIONS: Migrations = {1: {}}
