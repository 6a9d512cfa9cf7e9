"""Errors that give our word for a name that was guessed from SciPy, scikit-learn, PyTorch or R."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection
from typing import Any

from ellipsa.errors import EllipsaError

# Each of our words, with the guesses at it. Case and underscores do not count.
_GUESSES = {
    "Normal": "gaussian norm gauss",
    "MultivariateNormal": "gaussian mvn mvnormal multivariategaussian",
    "GaussianMixture": "gmm mixture mixturemodel",
    "KernelDensity": "kde gaussiankde",
    "StudentT": "t student tdist",
    "ChiSquared": "chi2 chisq chisquare",
    "Gamma": "exponential expon erlang",
    "BetaPrime": "f lomax",
    "NegativeBinomial": "nbinom",
    "Binomial": "binom",
    "LogNormal": "lognorm",
    "TruncatedNormal": "truncnorm",
    "kl": "kldivergence kldiv relentr",
    "screen": "outliers anomalies isolationforest",
    "mixture": "gmm gaussianmixture",
    "gaussian": "multivariatenormal mvn covariance",
    "kde": "kerneldensity gaussiankde",
    "linear": "ols lm linearregression regression",
    "bayesian": "bayesianridge ridge",
    "gaussian_process": "gp gpr",
    "whitening": "pca whiten",
    "sample": "rvs draw random rand rsample resample",
    "logpdf": "logprob scoresamples logdensity loglikelihood logpmf",
    "logpmf": "logprob logpdf",
    "pdf": "density prob evaluate pmf",
    "pmf": "prob pdf",
    "ppf": "quantile icdf invcdf",
    "sf": "survival ccdf",
    "var": "variance",
    "std": "sd stddev",
    "responsibilities": "predictproba",
    "mu": "loc mean location",
    "sigma": "scale sd std stddev",
    "cov": "covariance covariancematrix sigma",
    "rate": "lam lambda mu beta",
    "shape": "a alpha k concentration",
    "df": "dof nu",
    "k": "ncomponents nclusters components",
    "n": "size nsamples",
    "rng": "randomstate seed",
    "covariance": "covariancetype",
    "weights": "sampleweight weight",
    "bandwidth": "bw bwmethod",
    "penalty": "alpha",
    "level": "confidence alpha",
}


class UnknownNameError(EllipsaError, AttributeError):
    """An attribute that does not exist, from (its owner's name, the guess, the names that do exist).

    Most are caught by `hasattr`, so the advice is worked out only when one is shown.
    """

    def __str__(self) -> str:
        owner, guess, names = self.args
        return f"{owner} has no attribute {guess!r}.{_advice(guess, names)}"


class UnknownKeywordError(EllipsaError, TypeError):
    """A keyword that a function does not take."""


def naming_keywords(function: Callable[..., Any], title: str) -> Callable[..., Any]:
    """`function`, with an error for a wrong keyword that gives the right one."""

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except TypeError:
            taken = inspect.signature(function).parameters
            wrong = [name for name in keywords if name not in taken]
            if not wrong or any(each.kind is each.VAR_KEYWORD for each in taken.values()):
                raise
            names = [name for name in taken if name != "self"]
            advice = _advice(wrong[0], names, suffix="=") or f" It takes {', '.join(names)}."
            raise UnknownKeywordError(f"{title} has no keyword {wrong[0]!r}.{advice}") from None

    return checked


def guided(package: str, load: Callable[[str], Any], names: Collection[str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, from the one that loads its public `names`."""

    def find(name: str) -> Any:
        if name in names:
            if inspect.isfunction(found := load(name)):
                found = naming_keywords(found, name)
                found.__module__ = package  # where pickle finds this very object
            setattr(sys.modules[package], name, found)
            return found
        fits = [f"fit.{each}" for each in load("fit").__all__] if "fit" in names else []
        raise UnknownNameError(package, name, [*names, *fits])

    return find


def _advice(guess: str, names: Collection[str], suffix: str = "") -> str:
    import difflib

    key, words = _plain(guess), {name: name.rpartition(".")[2] for name in names if not name.startswith("_")}
    ours = [name for name, word in words.items() if key == _plain(word) or key in _GUESSES.get(word, "").split()]
    ours = ours or difflib.get_close_matches(guess, words, n=1, cutoff=0.8)
    return f" Use {' or '.join(name + suffix for name in ours)}." if ours else ""


def _plain(name: str) -> str:
    return name.lower().replace("_", "")
