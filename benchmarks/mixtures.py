"""Gaussian mixtures: the EM step, whole fits, densities, and the likelihoods reached."""

import json
import warnings

import numpy as np

import ellipsa as el
from benchmarks.harness import data_folder, figure, optional, race, seconds

SHAPES = {"VVV": "full", "EEE": "tied", "VVI": "diagonal", "VII": "spherical"}


def clusters(n_rows, width, k, spread):
    """Rows from k unit Gaussians whose centres are about `spread` apart, and a start near the truth."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(k, width)) * spread / np.sqrt(2 * width)
    rows = centres[rng.integers(k, size=n_rows)] + rng.normal(size=(n_rows, width))
    means = centres + 0.1 * rng.normal(size=centres.shape)
    return rows, el.GaussianMixture(np.full(k, 1 / k), [el.MultivariateNormal(mean, np.eye(width)) for mean in means])


def peer(k, **options):
    warnings.simplefilter("ignore", optional("sklearn.exceptions").ConvergenceWarning)
    return optional("sklearn.mixture").GaussianMixture(k, random_state=0, **options)


def peer_from(start, n_steps):
    given = {"weights_init": start.weights, "means_init": start.means, "precisions_init": start.covariances}
    return peer(len(start.weights), max_iter=n_steps, tol=0, init_params="random_from_data", **given)


def peer_step(rows, start):
    """scikit-learn's seconds for one E-step and M-step, without the set-up and closing pass that `fit` adds."""
    model = peer_from(start, 1).fit(rows[:5000])
    return seconds(lambda: model._m_step(rows, model._e_step(rows)[1]), budget=0.1)


def own_step(table, start, n_steps=5):
    """Our seconds for a step, with the whole call's set-up and closing pass charged to the steps."""
    return seconds(lambda: el.fit.mixture(table, init=start, max_iter=n_steps, tol=0), budget=0.4) / n_steps


def speed_em_step():
    for n_rows, width, k, target in ((200_000, 16, 16, 10), (200_000, 4, 16, 10)):
        for name, spread in (("overlapping", 2), ("separated", 30)):
            rows, start = clusters(n_rows, width, k, spread)
            work = f"EM step, {n_rows:,} x {width}, {k} components, {name}"
            race(work, own_step(rows, start), {"scikit-learn": peer_step(rows, start)}, target)


def speed_em_step_wide():
    for n_rows, width, k in ((50_000, 64, 8), (25_000, 128, 8)):
        for name, spread in (("overlapping", 2), ("separated", 30)):
            rows, start = clusters(n_rows, width, k, spread)
            work = f"EM step, {n_rows:,} x {width}, {k} components, {name}"
            race(work, own_step(rows, start), {"scikit-learn": peer_step(rows, start)}, 5)


def speed_em_step_forms():
    rows, start = clusters(200_000, 16, 16, 2)
    peers = {"scikit-learn, C order": peer_step(rows, start)}
    forms = {
        "Fortran order": np.asfortranarray(rows),
        "strided": np.repeat(rows, 2, axis=1)[:, ::2],
        "float32": rows.astype(np.float32),
        "pandas": optional("pandas").DataFrame(rows),
    }
    for name, table in forms.items():
        race(f"EM step, 200,000 x 16, 16 components, overlapping, {name}", own_step(table, start), peers, 10)
    gappy = np.where(np.random.default_rng(0).random(rows.shape) < 0.15, np.nan, rows)
    race("EM step, the same with 15% of the cells missing (the peer has them all)", own_step(gappy, start), peers)


def speed_mixture_fit():
    for n_rows, width, k, spread in ((200, 4, 3, 4), (200, 4, 3, 10), (200_000, 8, 8, 8)):
        rows, _ = clusters(n_rows, width, k, spread)
        work = f"Mixture fit with defaults, {n_rows:,} x {width}, {k} components about {spread} sd apart"
        race(work, lambda r=rows, k=k: el.fit.mixture(r, k), {"scikit-learn": lambda r=rows, k=k: peer(k).fit(r)})

    rows, start = clusters(200, 4, 3, 4)
    race(
        "Mixture fit, 200 x 4, 3 components 4 sd apart, with the peer run to the maximum too",
        lambda: el.fit.mixture(rows, 3),
        {"scikit-learn, one start, tol 1e-10": lambda: peer(3, tol=1e-10, max_iter=1000).fit(rows)},
    )
    steps = peer_from(start, 10)
    race(
        "Ten EM steps, 200 x 4, 3 components",
        lambda: el.fit.mixture(rows, init=start, max_iter=10, tol=0),
        {"scikit-learn": lambda: steps.fit(rows)},
    )
    race(
        "Mixture fit with the count chosen by BIC, 200 x 4",
        lambda: el.fit.mixture(rows),
        {"scikit-learn, 1 to 9 components": lambda: [peer(k).fit(rows).bic(rows) for k in range(1, 10)]},
    )


def speed_mixture_density():
    for n_rows in (200, 200_000):
        rows, start = clusters(n_rows, 16, 8, 4)
        model = peer(8, max_iter=1).fit(rows[:1000])
        for name, ours, theirs in (
            ("log-density", start.logpdf, model.score_samples),
            ("responsibilities", start.responsibilities, model.predict_proba),
        ):
            work = f"Mixture {name}, {n_rows:,} x 16, 8 components"
            race(work, lambda f=ours, r=rows: f(r), {"scikit-learn": lambda f=theirs, r=rows: f(r)})


def quality_mixture_likelihoods():
    folder = data_folder()
    rows = np.loadtxt(folder / "faithful.csv", delimiter=",", skiprows=1)
    answers = json.loads((folder / "reference.json").read_text())["mclust"]["faithful"]
    reached = [
        el.fit.mixture(rows, int(model[-1]), SHAPES[model[:3]], rng=seed).fit_info.loglik
        > answer["multistart"]["loglik"] - 1e-6
        for model, answer in answers.items()
        for seed in range(10)
    ]
    work = "Fits of `faithful` (8 models, 10 seeds) that reach the best of 100 mclust starts, to 1e-6"
    figure(work, f"{sum(reached)} of {len(reached)}", "all", all(reached))


def quality_hidden_groups():
    for k, width, gaps in ((2, 6, 0), (3, 8, 0), (4, 5, 0), (4, 5, 0.1), (6, 6, 0)):
        reached = 0
        for seed in range(100, 140):
            rng, groups = np.random.default_rng(seed), np.arange(60 * k) % k
            shapes = rng.normal(0, 0.45 / np.sqrt(width), (k, width))
            rows = rng.normal(size=(len(groups), 1)) + shapes[groups] + rng.normal(0, 0.07, (len(groups), width))
            truth = el.GaussianMixture([1 / k] * k, [el.fit.gaussian(rows[groups == each]) for each in range(k)])
            rows[rng.random(rows.shape) < gaps] = np.nan
            reached += el.fit.mixture(rows, k).fit_info.loglik > el.fit.mixture(rows, init=truth).fit_info.loglik - 1
        work = f"{k} groups behind a common size, {width} columns, {gaps:.0%} missing: fits as good as from the truth"
        figure(work, f"{reached} of 40", "32", reached >= 32)
