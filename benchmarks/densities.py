"""Kernel densities against SciPy and KDEpy. Each timing includes the fit."""

from functools import partial

import numpy as np

import ellipsa as el
from benchmarks.harness import duration, figure, optional, race, seconds


def _ours(X, new, bandwidth="scott"):
    return el.fit.kde(X, bandwidth).logpdf(new)


def _scipy(X, new):
    return optional("scipy.stats").gaussian_kde(X.T)(new.T)


def _tables(n_points, n_new, width):
    rows = np.random.default_rng(0).normal(size=(n_points + n_new, width))
    return rows[:n_points], rows[n_points:]


def speed_kde_exact():
    for width in (1, 2, 4, 16):
        X, new = _tables(10_000, 4000, width)
        peers = {"SciPy": seconds(partial(_scipy, X, new), budget=0.3)}
        race(f"Exact kernel density, 10,000 x 4,000, {width} columns", partial(_ours, X, new), peers, 10)
        if width in (1, 4):
            race("The same, choosing the bandwidth", partial(_ours, X, new, "auto"), peers, 10)
    frames = map(optional("pandas").DataFrame, (X, new))
    race("The same, 16 columns of a pandas frame", partial(_ours, *frames), peers, 10)


def speed_kde_small():
    for width in (1, 4):
        X, new = _tables(200, 200, width)
        race(f"Kernel density, 200 x 200, {width} columns", partial(_ours, X, new), {"SciPy": partial(_scipy, X, new)})


def speed_kde_grid():
    fft_kde = optional("KDEpy").FFTKDE
    for count, width, nodes, target in ((10_000_000, 1, 1024, 2), (2_000_000, 2, 256, 1), (200, 1, 1024, 1)):
        X = np.random.default_rng(0).normal(size=(count, width))
        peers = {"KDEpy": seconds(lambda X=X, nodes=nodes: fft_kde(bw=0.1).fit(X).evaluate(nodes))}
        work = f"Kernel density on a grid, {count:,} x {width}"
        race(work, lambda X=X, nodes=nodes: el.fit.kde(X, 0.1).grid(nodes), peers, target)
        if target == 2:
            peers = {"KDEpy": lambda X=X, nodes=nodes: fft_kde(bw="silverman").fit(X).evaluate(nodes)}
            race("The same, each choosing a bandwidth", lambda X=X, n=nodes: el.fit.kde(X).grid(n), peers, target)


def large_kde():
    for width in (1, 2, 3):
        X, new = _tables(1_000_000, 10_000, width)
        taken = seconds(partial(_ours, X, new), budget=0.1)
        figure(f"Exact kernel density, 1,000,000 x 10,000, {width} columns", duration(taken), "none", True)
