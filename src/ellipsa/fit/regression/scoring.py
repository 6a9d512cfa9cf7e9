"""Fit a mean curve and a noise curve together, by one weighted least-squares problem for each in every pass."""

import math
import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.fit.regression.smoothing import Smoothing
from ellipsa.models.regression.curves import Curve
from ellipsa.models.regression.heteroscedastic import Link, noise_sd
from ellipsa.models.regression.least_squares import LeastSquares
from ellipsa.models.regression.passes import FeatureBatch, Passes
from ellipsa.progress import Reporter

_MOST_PASSES = 200
_LONGEST_NOISE_STEP = 2.0
# Steps are measured in standard errors. Maximum likelihood goes on until it can be checked against other programs.
_TOLERANCE_PER_GROUP = 0.015
_TOLERANCE_PER_ROW = 1e-7
# Rows that nearly set the mean by themselves and get a small part of the typical noise are a collapse.
_COLLAPSE_LEVERAGE = 0.45
_COLLAPSE_SHARE = 0.2
_VANISHING_SHARE = 1e-9
# Where k rows stand behind the noise, it stays above this share of the typical noise, over the root of k.
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class State:
    """Two curves on the standardised scale, and how they are being fitted."""

    mean: Curve
    noise: Curve
    mean_smoothing: Smoothing
    noise_smoothing: Smoothing
    link: Link
    unit: float
    """What multiplies a softplus."""
    typical_sd: float
    """The noise under a constant model."""
    floor: float | None
    """None for plain maximum likelihood. Otherwise the noise has to explain each squared residual, taken as at least
    floor**2, plus the mean's own variance at that row. A curve that chases a few points then gains nothing by it."""
    n_iter: int = 0
    converged: bool = False


class Scores(NamedTuple):
    """What a pass learns about both curves."""

    mean: LeastSquares
    noise: LeastSquares
    n_collapsed: int = 0
    loglik: float = 0.0

    def __add__(self, other: "Scores") -> "Scores":  # type: ignore[override]
        return Scores(*map(operator.add, self, other))


def converge(state: State, passes: Passes, report: Reporter) -> State:
    """Step both curves, and their smoothness, until they settle or the noise is seen to vanish somewhere."""
    rate, last_step = 1.0, None
    for iteration in range(1, _MOST_PASSES + 1):
        report("Fitting the mean and the noise", iteration, None)
        scores = passes.reduce(partial(_score, state=state))
        if scores.n_collapsed:
            break
        mean_smoothing, mean = state.mean_smoothing.tuned(scores.mean)
        noise_smoothing, noise = state.noise_smoothing.tuned(scores.noise)
        step = np.concatenate([_in_errors(scores.mean, state.mean, mean), _in_errors(scores.noise, state.noise, noise)])
        size = float(np.linalg.norm(step))
        overshot = last_step is not None and step @ last_step < -0.5 * (last_step @ last_step)
        rate, last_step = rate / 2 if overshot else min(1.0, rate * 1.25), step
        noise_step = float(np.linalg.norm(step[len(mean.root) :])) / math.sqrt(scores.noise.count)
        share = rate * _LONGEST_NOISE_STEP / max(noise_step, _LONGEST_NOISE_STEP)
        mean, noise = _towards(state.mean, mean, rate), _towards(state.noise, noise, share)

        state = replace(state, mean=mean, noise=noise, mean_smoothing=mean_smoothing, noise_smoothing=noise_smoothing)
        if size < _tolerance(state, scores.mean.count):
            return replace(state, n_iter=iteration, converged=True)
    return replace(state, n_iter=iteration)


def assess(state: State, passes: Passes) -> tuple[State, Scores]:
    """A last pass: the likelihood, any collapse, and covariances from the expected information."""
    scores = passes.reduce(partial(_score, state=state, final=True))
    mean = state.mean._replace(root=state.mean_smoothing.solve(scores.mean).root)
    noise = state.noise._replace(root=state.noise_smoothing.solve(scores.noise).root)
    return replace(state, mean=mean, noise=noise), scores


def _tolerance(state: State, count: float) -> float:
    if state.floor is None:
        return _TOLERANCE_PER_ROW * math.sqrt(count)
    n_groups = len(state.mean_smoothing.strengths) + len(state.noise_smoothing.strengths)
    return _TOLERANCE_PER_GROUP * math.sqrt(max(n_groups, 1))


def _score(batch: FeatureBatch, state: State, final: bool = False) -> Scores:
    for_mean, for_noise = batch.features
    linear = state.noise.value(for_noise)
    sd, slope = noise_sd(state.link, linear, state.unit)
    variance = sd * sd
    if for_mean.gaps is not None:
        variance = variance + state.mean.variance_from_gaps(for_mean)
        slope = slope * (sd * sd / variance)  # now of the log of the row's whole sd
    precision = 1 / variance
    squared = np.square(batch.target - state.mean.value(for_mean))
    mean = LeastSquares.of(for_mean.matrix, batch.target, batch.weights, precision)
    watched = state.floor is None
    if final:
        noise = LeastSquares.of(for_noise.matrix, linear, batch.weights, np.full(len(sd), 2 * slope**2))
        loglik = -batch.total(np.log(2 * math.pi * variance) + squared * precision) / 2
        return Scores(mean, noise, _count_collapsed(batch, state, sd, precision) if watched else 0, loglik)

    if state.floor is not None:
        unsupported = (2 * (_LEAST_SHARE * state.typical_sd) ** 2) * state.noise.variance(for_noise) * slope**2
        squared = np.maximum(squared, np.maximum(unsupported, state.floor**2)) + state.mean.variance(for_mean)
    # The mean of the observed and the expected information, ratio + 1, keeps each row's step within 1 of log sd.
    information = squared * precision + 1
    working = linear + (1 - 2 / information) / slope
    noise = LeastSquares.of(for_noise.matrix, working, batch.weights, information * slope**2)
    return Scores(mean, noise, int(watched and sd.min(initial=np.inf) < _VANISHING_SHARE * state.typical_sd))


def _count_collapsed(batch: FeatureBatch, state: State, sd: Floats, precision: Floats) -> int:
    narrow = sd < _COLLAPSE_SHARE * state.typical_sd
    if not narrow.any():
        return 0
    return int((narrow & (state.mean.variance(batch.features[0]) * precision > _COLLAPSE_LEVERAGE)).sum())


def _in_errors(squares: LeastSquares, old: Curve, new: Curve) -> Floats:
    return squares.factor[:-1, :-1] @ (new.coefficients - old.coefficients)


def _towards(old: Curve, new: Curve, share: float) -> Curve:
    if share == 1:
        return new
    return Curve(new.design, old.coefficients + share * (new.coefficients - old.coefficients), new.root)
