"""The Gaussian log-density, covariance estimators, whitening and the dependence graph."""

import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np

import ellipsa as el
from benchmarks.harness import figure, optional, race


def correlated(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, d)) @ (np.eye(d) + rng.standard_normal((d, d)) / (2 * np.sqrt(d))) + 3


def chain(n, d, seed=0, link=0.6):
    """Each column depends on the others only through the two beside it."""
    X = np.random.default_rng(seed).standard_normal((n, d))
    for j in range(1, d):
        X[:, j] = link * X[:, j - 1] + np.sqrt(1 - link**2) * X[:, j]
    return X


def factors(n, d):
    rng = np.random.default_rng(0)
    return rng.standard_normal((n, 5)) @ rng.standard_normal((5, d)) + 3 * rng.standard_normal((n, d))


def forms(X):
    """The same table through each interface."""
    yield "", X
    yield ", Fortran order", np.asfortranarray(X)
    yield ", strided", np.repeat(X, 2, axis=1)[:, ::2]
    yield ", float32", X.astype(np.float32)
    yield ", pandas", optional("pandas").DataFrame(X).add_prefix("x")


def in_r(package, call, X, repeats=1):
    """{name: the best seconds of `call` on the matrix x}, or nothing where R or the package is absent."""
    if not shutil.which("Rscript"):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "x.bin"
        X.tofile(path)
        script = (
            f'library({package}); x <- matrix(readBin("{path}", "double", {X.size}), {len(X)}, byrow = TRUE);'
            f"cat(min(replicate(3, system.time(for (i in 1:{repeats}) {call})[[3]])))"
        )
        run = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=False)
    return {} if run.returncode else {f"R {package}": float(run.stdout) / repeats}


def speed_log_density():
    from scipy import stats

    def compare(work, X, table, target):
        mean, cov = X.mean(axis=0), np.cov(X.T)
        ours, peer = el.MultivariateNormal(mean, cov), stats.multivariate_normal(mean, cov)
        race(f"Gaussian log-density, {work}", lambda: ours.logpdf(table), {"SciPy": lambda: peer.logpdf(table)}, target)

    X = correlated(1_000_000, 16)
    for form, table in forms(X):
        compare(f"1M x 16{form}", X, table, 1 if form else 6)
    compare("200 x 16", X, X[:200], 1)
    X = correlated(200_000, 64)
    compare("200,000 x 64", X, X, 1)


def speed_mean_and_covariance():
    from sklearn.covariance import EmpiricalCovariance, LedoitWolf

    def compare(work, table, target):
        peer = {"np.cov": lambda: np.cov(table, rowvar=False)}
        race(f"Mean and covariance, {work}", lambda: el.fit.gaussian(table), peer, target)

    for form, table in forms(correlated(1_000_000, 16)):
        compare(f"1M x 16{form}", table, 1 if form else 4)
    X = correlated(200, 16)
    race("Moments, 200 x 16", lambda: el.fit.moments(X), {"np.cov": lambda: (X.mean(axis=0), np.cov(X, rowvar=False))})
    race("Gaussian fit, 200 x 16", lambda: el.fit.gaussian(X), {"scikit-learn": lambda: EmpiricalCovariance().fit(X)})
    race("Shrunk fit, 200 x 16", lambda: el.fit.gaussian(X, "shrunk"), {"LedoitWolf": lambda: LedoitWolf().fit(X)})


def compare_whitening(work, table, target=1):
    from sklearn.decomposition import PCA

    race(
        f"Whitening, fit and transform, {work}",
        lambda: el.fit.whitening(table).transform(table),
        {"scikit-learn PCA": lambda: PCA(whiten=True).fit_transform(table)},
        target,
    )


def speed_whitening():
    for form, table in forms(correlated(1_000_000, 16)):
        compare_whitening(f"1M x 16{form}", table, 1 if form else 2)
    for width in (10, 30):
        compare_whitening(f"1M x {width}", correlated(1_000_000, width), 2)
    compare_whitening("200 x 16", correlated(200, 16))


def speed_wide():
    X = correlated(100_000, 768)
    race("Mean and covariance, 100,000 x 768", lambda: el.fit.gaussian(X), {"np.cov": lambda: np.cov(X, rowvar=False)})
    compare_whitening("100,000 x 768", X)
    compare_whitening("100,000 x 768, float32", X.astype(np.float32))


def speed_mcd():
    from sklearn.covariance import MinCovDet

    for n, d, repeats, targets in ((20_000, 16, 1, (2, 25)), (200, 4, 20, (1, 1))):
        X = correlated(n, d)
        X[: n // 10] += 6
        peers = in_r("robustbase", "covMcd(x)", X, repeats), {"scikit-learn": lambda X=X: MinCovDet().fit(X)}
        for peer, target in zip(peers, targets, strict=True):
            if peer:
                race(f"MCD, {n:,} x {d}", lambda X=X: el.fit.gaussian(X, "mcd"), peer, target)


def speed_graphical_lasso():
    from sklearn.covariance import GraphicalLasso

    def theirs(X):
        with warnings.catch_warnings(action="ignore"):
            GraphicalLasso(alpha=0.1).fit((X - X.mean(axis=0)) / X.std(axis=0))

    call = "glasso(cor(x), 0.1, penalize.diagonal = FALSE)"
    for work, X, repeats, targets in (
        ("400 x 200, chain", chain(400, 200), 1, (2, 30)),
        ("400 x 200, common factors", factors(400, 200), 1, (2, 30)),
        ("200 x 16", chain(200, 16), 200, (1, 1)),
    ):
        peers = in_r("glasso", call, X, repeats), {"scikit-learn": lambda X=X: theirs(X)}
        for peer, target in zip(peers, targets, strict=True):
            if peer:
                race(f"Graphical lasso, {work}", lambda X=X: el.fit.gaussian(X, "glasso", penalty=0.1), peer, target)


def quality_whitening_few_rows():
    from sklearn.decomposition import PCA

    X = correlated(2300, 384)
    variances = el.fit.whitening(X[:300]).transform(X[300:]).var(axis=0)
    peer = PCA(whiten=True).fit(X[:300]).transform(X[300:]).var(axis=0)
    figure(
        "Held-out variances after whitening 300 x 384",
        f"{variances.min():.2f} to {variances.max():.2f}",
        "0.5 to 2",
        0.5 < variances.min() <= variances.max() < 2,
        f"scikit-learn PCA up to {peer.max():.1g}",
    )


def quality_graph():
    for n, d, missing, repeats in ((500, 20, 0, 200), (500, 20, 0.1, 100), (150, 200, 0, 30)):
        a, b = np.triu_indices(d, 1)
        true, shares, found = b - a == 1, [], []
        for seed in range(repeats):
            X = chain(n, d, seed)
            X[np.random.default_rng([seed, 1]).random(X.shape) < missing] = np.nan
            edges = el.graph(X)["edge"].to_numpy()
            shares.append((edges & ~true).sum() / max(edges.sum(), 1))
            found.append(edges[true].mean())
        error = np.std(shares) / np.sqrt(repeats)
        figure(
            f"False edges in a chain, {n} x {d}, {missing:.0%} missing, fdr 0.05",
            f"{np.mean(shares):.1%} ± {error:.1%}, with {np.mean(found):.0%} of true edges found",
            "5%, within two standard errors",
            np.mean(shares) <= 0.05 + 2 * error,
        )


def quality_tail_probabilities():
    rng = np.random.default_rng(1)
    for n, d in ((2000, 768), (300, 768), (30, 200), (10, 20)):
        flagged = []
        for _ in range(1 + 600 // n):
            X = rng.normal(size=(n + 2000, 5)) @ rng.normal(size=(5, d)) + rng.normal(size=(n + 2000, d))
            flagged.append(el.fit.gaussian(X[:n]).tail_probability(X[n:]) < 0.01)
        rate = np.mean(flagged)
        figure(
            f"New Gaussian rows with a tail probability under 1%, fit to {n:,} x {d}",
            f"{rate:.1%}",
            "0.5% to 2%",
            0.005 <= rate <= 0.02,
        )
