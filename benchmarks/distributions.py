"""One-variable distributions, information measures and their fits, beside SciPy, PyTorch and mpmath."""

import numpy as np

import ellipsa as el
from benchmarks.harness import figure, optional, race, seconds


def speed_normal():
    from scipy import special

    rng, normal = np.random.default_rng(0), el.Normal()
    x, q = rng.standard_normal(10**7), rng.random(10**7)
    for name, ours, peer, values in (
        ("cdf", normal.cdf, "ndtr", x),
        ("logcdf", normal.logcdf, "log_ndtr", x),
        ("ppf", normal.ppf, "ndtri", q),
    ):
        own = seconds(lambda: ours(values), 0.2)  # noqa: B023
        work = f"Normal `{name}`, 10M values"
        race(work, own, {"scipy.special": seconds(lambda: getattr(special, peer)(values), 0.2)}, 4)  # noqa: B023
        torch = optional("torch")
        tensor = torch.from_numpy(values)
        race(work, own, {"PyTorch": seconds(lambda: getattr(torch.special, peer)(tensor), 0.2)}, 2)  # noqa: B023


def speed_normal_layouts():
    import pandas as pd
    from scipy import special

    x, normal = np.random.default_rng(0).standard_normal(4 * 10**6), el.Normal()
    layouts = {
        "float32": x[::2].astype(np.float32),
        "strided": x[::2],
        "Fortran order": np.asfortranarray(x[::2].reshape(-1, 16)),
        "a pandas Series": pd.Series(x[::2].copy()),
    }
    for layout, values in layouts.items():
        _brief_race(f"Normal `cdf`, 2M values, {layout}", normal.cdf, "scipy.special", special.ndtr, values, 4)


def speed_scalar_calls():
    from scipy import stats

    normal = el.Normal(1.0, 2.0)
    peer = {"scipy.stats": _per_call(lambda: stats.norm.cdf(0.3, 1.0, 2.0))}
    race("One scalar `cdf` call", _per_call(lambda: normal.cdf(0.3)), peer, 15)
    race("One scalar `cdf` call, building the object too", _per_call(lambda: el.Normal(1.0, 2.0).cdf(0.3)), peer, 15)


def speed_truncated_draws():
    from scipy import stats

    rng = np.random.default_rng(0)
    near, far = rng.uniform(-3, 3, 10**6), rng.uniform(-50, 50, 10**6)
    cases = {
        "bounds per draw": (near, near + rng.uniform(0.1, 3, 10**6)),
        "far and one-sided bounds per draw": (far, np.where(rng.random(10**6) < 0.5, np.inf, far + 0.01)),
    }
    for case, bounds in cases.items():
        _brief_race(
            f"Truncated normal draws, 1M, {case}",
            lambda bounds: el.TruncatedNormal(0, 1, *bounds).sample(1, rng),
            "scipy.stats",
            lambda bounds: stats.truncnorm.rvs(*bounds, random_state=rng),
            bounds,
            15,
        )


def speed_families():
    from scipy import stats

    pairs = {
        "Normal": (el.Normal(1, 2), stats.norm(1, 2)),
        "TruncatedNormal": (el.TruncatedNormal(0, 1, 1, 3), stats.truncnorm(1, 3)),
        "StudentT": (el.StudentT(7.5, 1, 2), stats.t(7.5, 1, 2)),
        "Beta": (el.Beta(2.5, 7.5), stats.beta(2.5, 7.5)),
        "Binomial": (el.Binomial(500, 0.3), stats.binom(500, 0.3)),
    }
    for size in (200, 200_000):
        q = np.random.default_rng(0).random(size)
        for family, (ours, peer) in pairs.items():
            x = ours.ppf(q)
            for name, values in (("logpmf" if family == "Binomial" else "logpdf", x), ("cdf", x), ("ppf", q)):
                work = f"{family} `{name}`, {size:,} values"
                _brief_race(work, getattr(ours, name), "scipy.stats", getattr(peer, name), values)


def speed_information():
    from scipy import special, stats

    rng = np.random.default_rng(0)
    for rows in (200, 200_000):
        p, q = rng.dirichlet(np.ones(10), (2, rows))
        _brief_race(
            f"`el.kl`, {rows:,} x 10", lambda p: el.kl(*p), "scipy.stats", lambda p: stats.entropy(*p, axis=1), (p, q)
        )
        _brief_race(f"`el.entropy`, {rows:,} x 10", el.entropy, "scipy.stats", lambda p: stats.entropy(p, axis=1), p)
        _brief_race(
            f"Loss from logits, {rows:,} x 10",
            lambda pair: el.self_information(el.Categorical.from_logits(pair[0]), pair[1]),
            "scipy.special",
            lambda pair: -np.take_along_axis(special.log_softmax(pair[0], axis=1), pair[1][:, None], axis=1),
            (np.log(q), p.argmax(axis=1)),
        )


def speed_fits():
    import pandas as pd
    from scipy import stats

    rng = np.random.default_rng(0)
    for rows in (200, 10**6):
        x = rng.normal(3, 2, rows)
        _brief_race(f"`fit.normal`, {rows:,} values", el.fit.normal, "scipy.stats", stats.norm.fit, x)
        _brief_race(f"`fit.normal`, a Series of {rows:,}", el.fit.normal, "scipy.stats", stats.norm.fit, pd.Series(x))
        frame = pd.DataFrame({name: rng.choice(["red", "green", "blue"], rows) for name in "ab"})
        crosstab = lambda frame: pd.crosstab(frame.a, frame.b, normalize=True)  # noqa: E731
        _brief_race(f"`fit.joint`, a frame of {rows:,} x 2", el.fit.joint, "pandas", crosstab, frame)
    _brief_race(
        "`fit.maximum_likelihood`, Student's t, 200 values",
        lambda x: el.fit.maximum_likelihood(el.StudentT, x, {"df": 1, "mu": 0, "sigma": 1}),
        "scipy.stats",
        stats.t.fit,
        rng.standard_t(4, 200),
    )


def quality_against_mpmath():
    optional("mpmath")
    from benchmarks.exact import SWEEPS

    for family, (sweep, target) in SWEEPS.items():
        for name, (error, _) in sweep(1000, np.random.default_rng(0)).items():
            figure(
                f"{family} `{name}`, worst relative error in 1,000 cases", f"{error:.0e}", f"{target:g}", error < target
            )


def _brief_race(work, ours, peer_name, peer, argument, target=1.0):
    race(work, seconds(lambda: ours(argument), 0.05), {peer_name: seconds(lambda: peer(argument), 0.05)}, target)


def _per_call(call, repeats=200):
    return seconds(lambda: [call() for _ in range(repeats)], 0.2) / repeats
