"""What must hold of stored classifiers and regressions, and of their parts."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats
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
    typed,
)
from ellipsa.storage.kinds import Kind, Migrations, State, adding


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
    from ellipsa.models.regression.inputs import NUMBER, OTHER

    columns = it.schema.columns
    indices(it, "sources", len(columns))
    shaped(it, levels=it.sources.shape)
    for source, level in zip(it.sources.tolist(), it.levels.tolist(), strict=True):
        allowed = range(len(columns[source].levels)) if columns[source].kind == "category" else [NUMBER]
        require(level in allowed or (level == OTHER and columns[source].kind == "category"), "levels are out of range")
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
    shaped(it, refined_coef=it.curve.design.terms.powers.shape, robust_root=it.curve.root.shape)
    require(not it.noise_variance < 0, "noise_variance is negative")


def bayesian_regression(it: Any) -> None:
    same_count("coefficients", it.curve.design.width, len(it.squares.factor) - 1)
    positive(it, noise_variance=())
    finite(it, prior_mean=it.curve.coefficients.shape)


def heteroscedastic_regression(it: Any) -> None:
    mean, noise = it.curve.design, it.noise_curve.design
    shaped(it, curve_df=(len(mean.splines),), noise_curve_df=(len(noise.splines),))
    positive(it, widening=(), noise_unit=())
    _same_columns(mean.inputs.encoding.schema, noise.inputs.encoding.schema)


def bins(it: Any) -> None:
    from ellipsa.models.trees import MOST_EDGES

    shaped(it, sources=(it.sources.size,), is_label=it.sources.shape, edges=(it.sources.size, MOST_EDGES))


def forest(it: Any) -> None:
    """Every step of a walk stays among the nodes."""
    from ellipsa.kernels.cpu.trees import MAX_DEPTH

    count = it.values.size
    finite(it, values=(count,), nodes=(count, 3), trees=(len(it.trees), 3))
    (_, children, masks), (roots, depths, outputs) = it.nodes.T, it.trees.T
    require(np.all((children >= 0) & (children < count - (masks != 0))), "a node's children are not there")
    require(np.all(np.diff(roots, prepend=-1, append=count) > 0), "the trees' roots are out of range or of order")
    require(np.all((depths <= MAX_DEPTH) & (outputs >= 0) & (outputs < it.n_outputs)), "a tree is out of range")


def _forests(forests: Any, bins: Any, n_outputs: int, n_columns: int) -> None:
    indices(bins, "sources", n_columns)
    same_count("outputs", n_outputs, *(each.n_outputs for each in forests))
    columns = np.concatenate([each.nodes[:, 0] for each in forests])
    require(np.all((columns >= 0) & (columns < len(bins.sources))), "a tree reads a column that is not there")


def boosted_classifier(it: Any) -> None:
    classifier(it)
    non_negative(it, powers=(2,))
    _forests(it.forests, it.bins, len(it.priors), len(it.schema.columns))


def polyline(it: Any) -> None:
    finite(it, xs=(max(2, it.xs.size),), ys=it.xs.shape)
    require(np.all(np.diff([it.xs, it.ys]) > 0), "the points do not rise")


def warped(it: Any) -> None:
    typed(it, df=Floats | float, mu=Floats | float, sigma=Floats | float)
    finite(it, mu=it.batch_shape)
    positive(it, sigma=it.batch_shape)
    non_negative(it, knee=())
    require(np.all(it.df > 0), "df must be positive")


def filled_columns(it: Any) -> None:
    starts = np.cumsum([0, *(len(it.schema.columns[position].levels) for position in np.sort(it.categories))])
    level_table(it.schema, np.sort(it.numbers), np.sort(it.categories), starts)
    same_count("numbers", len(it.numbers), 0 if it.inputs is None else len(it.inputs.means))


def basis(it: Any) -> None:
    filled_columns(it)
    indices(it, "ramp_inputs", len(it.numbers))
    indices(it, "marked", len(it.numbers))
    finite(it, ramp_ends=(len(it.ramp_inputs), 2))
    require(0 <= it.n_crossed <= len(it.numbers), "n_crossed is out of range")
    if (filling := it.by_key) is not None:
        indices(filling, "keyed", len(it.numbers))
        indices(filling, "keys", len(it.categories))
        same_count("keys", len(filling.keyed), len(filling.keys))
        same_count("numbers", len(it.numbers), len(filling.differences.means))
        shapes = [(size,) for size in np.diff(it.slot_starts)[filling.keys]]
        require([each.shape for each in filling.means] == shapes, "a key's means do not match its labels")


def correlation(it: Any) -> None:
    count, width = len(it.points), len(it.columns.numbers) + len(it.columns.categories)
    positive(it, relevances=(width,))
    finite(it, points=(count, width), whitener=(count, count))


def gaussian_process(it: Any) -> None:
    shape = (1 + len(it.correlation.points),)
    finite(it, coefficients=shape, root=shape * 2)
    positive(it, signal_variance=(), noise_variance=(), residual_df=())


def stack(it: Any) -> None:
    finite(it, mean_weights=(5,), centre_weights=(4,))


def ensemble(it: Any) -> None:
    n_folds, width, n_slots = len(it.trees), len(it.schema.columns), it.basis.slot_starts[-1]
    same_count("folds", n_folds, len(it.warped_trees), len(it.spread.forests))
    for each in (it.additive, it.warped_additive, it.refitted):
        finite(each, intercepts=(n_folds,), coefficients=(n_folds, len(it.basis.groups)), effects=(n_folds, n_slots))
    _forests(it.trees + it.warped_trees, it.bins, 1, width)
    _forests(it.spread.forests, it.spread.bins, 1, width + 3)
    finite(it.spread, log_scale=(), label_counts=(n_slots,))
    finite(it, ranges=(2, len(it.basis.numbers)), seldom_missing=(width,), often_new=(width,))
    non_negative(it, importances=(width,))


def predictor(it: Any) -> None:
    non_negative(it, knee=())
    require(0 < it.level < 1, "level is not between 0 and 1")
    _same_columns(it.schema, it.model.schema)
    require((it.target.kind == "category") == hasattr(it.model, "priors"), "the model does not suit the target")


def _same_columns(first: Any, second: Any) -> None:
    sizes = [[len(column.levels) for column in schema.columns] for schema in (first, second)]
    require(sizes[0] == sizes[1], "the parts disagree on the columns")


KINDS = {
    # Classifiers
    "Classifier": Kind("models.classifier.Classifier", classifier),
    "BoostedClassifier": Kind("models.classifier.BoostedClassifier", boosted_classifier),
    "ClassifierInputs": Kind("models.class_densities.ClassifierInputs"),
    "ParzenWindows": Kind("models.class_densities.ParzenWindows", parzen_windows),
    # Regressions
    "LinearRegression": Kind("models.regression.linear.LinearRegression", linear_regression),
    "BayesianRegression": Kind("models.regression.bayesian.BayesianRegression", bayesian_regression),
    "HeteroscedasticRegression": Kind(
        "models.regression.heteroscedastic.HeteroscedasticRegression", heteroscedastic_regression
    ),
    "RegressionEncoding": Kind("models.regression.inputs.DummyCoding", regression_encoding),
    "RegressionInputs": Kind("models.regression.inputs.Inputs", regression_inputs),
    "Spline": Kind("models.regression.splines.Spline", spline),
    "Design": Kind("models.regression.design.Design", design),
    "TargetScaling": Kind("models.regression.curves.Scaling", scaling),
    "Curve": Kind("models.regression.curves.Curve", curve),
    "LeastSquares": Kind("models.regression.least_squares.LeastSquares", least_squares),
    "Precisions": Kind("models.regression.bayesian.Precisions", precisions),
    "Bins": Kind("models.trees.Bins", bins),
    "Forest": Kind("models.trees.Forest", forest),
    "Polyline": Kind("distributions.warped.Polyline", polyline),
    "Warped": Kind("distributions.warped.Warped", warped),
    "FilledColumns": Kind("models.regression.additive.FilledColumns", filled_columns),
    "MaternCorrelation": Kind("models.regression.gaussian_process.Correlation", correlation),
    "GaussianProcess": Kind("models.regression.gaussian_process.GaussianProcess", gaussian_process),
    "AdditiveBasis": Kind("models.regression.additive.Basis", basis),
    "KeyedFilling": Kind("models.regression.additive.KeyedFilling"),
    "Additive": Kind("models.regression.additive.Additive"),
    "EnsembleStack": Kind("models.regression.ensemble.Stack", stack),
    "EnsembleSpread": Kind("models.regression.ensemble.ErrorSpread"),
    "StackedRegression": Kind("models.regression.ensemble.StackedRegression", ensemble),
    "Predictor": Kind("analyses.prediction.Predictor", predictor),
    "HeldOut": Kind("analyses.held_out.HeldOut"),
}


def _predictor_with_knee(state: State) -> State:
    state = dict(state)
    knee = 0.0 if state.pop("never_negative") else None
    return state | {"knee": knee}


MIGRATIONS: Migrations = {
    1: {
        "Predictor": _predictor_with_knee,
        "HeldOut": adding(below=None, above=None),
        "LinearRegression": adding(robust_root=None),
        "BayesianRegression": adding(prior_mean=None),
        "HeteroscedasticRegression": adding(noise_unit=1.0),
    }
}
