"""Sweeps against mpmath. Each takes a number of random cases and returns the worst relative error of each function."""

from collections import defaultdict

import mpmath as mp
import numpy as np

import ellipsa as el

SMALLEST_NORMAL, LARGEST = np.finfo(float).smallest_normal, np.finfo(float).max


class Worst(defaultdict):
    """The worst (error, case) so far, by name. Results that are not normal floats do not count."""

    def __init__(self):
        super().__init__(lambda: (0.0, ""))

    def see(self, name, ours, exact, case, floor=0):
        """`floor` makes the error absolute for a result that crosses zero only by the choice of units."""
        if SMALLEST_NORMAL <= abs(exact) <= LARGEST:
            error = float(abs(mp.mpf(float(ours)) - exact) / max(abs(exact), floor)) if np.isfinite(ours) else np.inf
            if error > self[name][0]:
                self[name] = error, repr(case)


def signed_power(rng, low, high):
    return float(rng.choice([-1, 1]) * 10 ** rng.uniform(low, high))


def normal_mass(a, b):
    return mp.ncdf(-a) - mp.ncdf(-b) if a > -b else mp.ncdf(b) - mp.ncdf(a)


def log_of(p, rest):
    return mp.log(p) if p < rest else mp.log1p(-rest)


@mp.workdps(70)
def normal(count, rng):
    worst = Worst()
    for _ in range(count):
        sigma = abs(signed_power(rng, -150, 150)) if rng.random() < 0.5 else 1.0
        mu = 0.0 if sigma == 1 else sigma * signed_power(rng, -3, 9)
        x = mu + sigma * rng.choice([rng.uniform(-39, 39), rng.uniform(-5, 5), signed_power(rng, -20, 20)])
        dist, z = el.Normal(mu, sigma), (mp.mpf(x) - mu) / sigma
        below, above, case = mp.ncdf(z), mp.ncdf(-z), (dist, x)
        worst.see("pdf", dist.pdf(x), mp.npdf(z) / sigma, case)
        worst.see("logpdf", dist.logpdf(x), mp.log(mp.npdf(z) / sigma), case, floor=1 + abs(np.log(sigma)))
        worst.see("cdf", dist.cdf(x), below, case)
        worst.see("sf", dist.sf(x), above, case)
        worst.see("logcdf", dist.logcdf(x), log_of(below, above), case)
        worst.see("logsf", dist.logsf(x), log_of(above, below), case)
        end = x + sigma * abs(signed_power(rng, -18, 2))
        worst.see("probability", dist.probability(x, end), normal_mass(z, (mp.mpf(end) - mu) / sigma), (*case, end))

        q = rng.choice([rng.random(), abs(signed_power(rng, -323, 0)), 0.5 + signed_power(rng, -16, -1)])
        q = 1 - abs(signed_power(rng, -15.9, 0)) if rng.random() < 0.2 else q
        root = mp.mpf(float(el.Normal().ppf(q)))
        root -= (mp.ncdf(root) - q) / mp.npdf(root)
        worst.see("ppf", el.Normal().ppf(q), root, q)
        worst.see("isf", el.Normal().isf(q), -root, q)
    return worst


@mp.workdps(150)
def truncated_normal(count, rng):
    worst = Worst()
    for _ in range(count):
        sigma = abs(signed_power(rng, -8, 8))
        start = rng.choice([rng.uniform(-6, 6), signed_power(rng, -12, 8)])
        # Half the time a bound is at zero, where a quantile's distance from it must be right.
        mu, lower = (-start * sigma, 0.0) if rng.random() < 0.5 else (0.0, start * sigma)
        upper = lower + sigma * rng.choice([np.inf, rng.uniform(0, 8), abs(signed_power(rng, -14, 2))])
        upper = max(upper, np.nextafter(lower, np.inf))
        dist = el.TruncatedNormal(mu, sigma, lower, upper)
        dist = -dist if rng.random() < 0.5 else dist

        mu = mp.mpf(float(dist.mu))
        a, b = (max(min((float(x) - mu) / sigma, 1e30), -1e30) for x in dist.support())
        mass = normal_mass(a, b)
        mean, excess = (mp.npdf(a) - mp.npdf(b)) / mass, (a * mp.npdf(a) - b * mp.npdf(b)) / mass
        worst.see("mean", dist.mean(), mu + sigma * mean, dist)
        worst.see("var", dist.var(), (1 + excess - mean**2) * sigma**2, dist)
        worst.see("entropy", dist.entropy(), mp.log(mp.sqrt(2 * mp.pi * mp.e) * sigma * mass) + excess / 2, dist, 1)

        q = rng.choice([rng.random(), abs(signed_power(rng, -6, 0)), abs(signed_power(rng, -60, 0))])
        for name, x, target in (("ppf", dist.ppf(q), mp.mpf(q)), ("isf", dist.isf(q), 1 - mp.mpf(q))):
            z = min(max((float(x) - mu) / sigma, a), b)
            below, above, density = normal_mass(a, z) / mass, normal_mass(z, b) / mass, mp.npdf(z) / mass / sigma
            scale = min(float(dist.std()), *(abs(x - bound) for bound in dist.support()))
            worst.see(name, x, float(x) - (below - target) / density, (dist, q), floor=scale)
            worst.see("logpdf", dist.logpdf(x), mp.log(density), (dist, x), floor=1)
            worst.see("logcdf", dist.logcdf(x), log_of(below, above), (dist, x))
            worst.see("logsf", dist.logsf(x), log_of(above, below), (dist, x))
    return worst


def log_beta_tails(a, b, x, y):
    """By the continued fraction 8.17.22 of NIST's Digital Library of Mathematical Functions."""
    if x * (a + b + 2) > a + 1:
        return log_beta_tails(b, a, y, x)[::-1]
    value, upper, lower, step = mp.mpf(1), mp.mpf(1), mp.mpf(0), 0
    while step % 2 == 0 or abs(upper * lower - 1) > 1e-40:
        step += 1
        m = step // 2
        d = (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) * x / ((a + step - 1) * (a + step))
        upper, lower = 1 + d / upper, 1 / (1 + d * lower)
        value *= upper * lower
    below = a * mp.log(x) + b * mp.log(y) - log_beta(a, b) - mp.log(a * value)
    return below, mp.log1p(-mp.exp(below))


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def sds_out(rng, size):
    """Mostly within the range of floats, but never so central in a huge distribution that the fraction crawls."""
    sds = signed_power(rng, -2, 3)
    return sds + np.sign(sds) * (size > 1e6)


@mp.workdps(80)
def beta(count, rng):
    worst = Worst()
    for _ in range(count):
        dist = el.Beta(*10 ** rng.uniform(*[(-1, 3), (-8, 14)][rng.integers(2)], size=2))
        x = dist.mean() + dist.std() * sds_out(rng, min(dist.a, dist.b))
        x = x if 0 < x < 1 else rng.choice([abs(signed_power(rng, -300, 0)), 1 - abs(signed_power(rng, -15, 0))])
        a, b, point = map(mp.mpf, (dist.a, dist.b, x))
        below, above = log_beta_tails(a, b, point, 1 - point)
        worst.see("logcdf", dist.logcdf(x), below, (dist, x))
        worst.see("logsf", dist.logsf(x), above, (dist, x))
        density = (a - 1) * mp.log(point) + (b - 1) * mp.log1p(-point) - log_beta(a, b)
        worst.see("logpdf", dist.logpdf(x), density, (dist, x), floor=1)
        digammas = (a - 1) * mp.digamma(a) + (b - 1) * mp.digamma(b) - (a + b - 2) * mp.digamma(a + b)
        worst.see("entropy", dist.entropy(), log_beta(a, b) - digammas, dist, floor=1)
    return worst


@mp.workdps(80)
def binomial(count, rng):
    worst = Worst()
    for _ in range(count):
        small = abs(signed_power(rng, -15, 0))
        dist = el.Binomial(round(10 ** rng.uniform(0, 15.9)), rng.choice([rng.random(), small, 1 - small]))
        count = np.clip(np.round(dist.mean() + (1 + dist.std()) * sds_out(rng, dist.var())), 0, dist.n - 1)
        n, p, k = map(mp.mpf, (dist.n, dist.p, count))
        above, below = log_beta_tails(k + 1, n - k, p, 1 - p)
        worst.see("logcdf", dist.logcdf(count), below, (dist, count))
        worst.see("logsf", dist.logsf(count), above, (dist, count))
        mass = k * mp.log(p) + (n - k) * mp.log1p(-p) - mp.log(n + 1) - log_beta(k + 1, n - k + 1)
        worst.see("logpmf", dist.logpmf(count), mass, (dist, count))
    return worst


@mp.workdps(100)
def student_t(count, rng):
    worst = Worst()
    for _ in range(count):
        dist = el.StudentT(10 ** rng.uniform(*[(-0.5, 2), (-4, 18)][rng.integers(2)]))
        t = signed_power(rng, *[(-3, 2), (-20, 300)][rng.integers(2)])
        df, square = mp.mpf(dist.df), mp.mpf(t) ** 2
        tail = log_beta_tails(df / 2, mp.mpf(0.5), df / (df + square), square / (df + square))[0] - mp.log(2)
        rest = mp.log1p(-mp.exp(tail))
        worst.see("logcdf", dist.logcdf(t), tail if t < 0 else rest, (dist, t))
        worst.see("logsf", dist.logsf(t), rest if t < 0 else tail, (dist, t))
        peak = -mp.log(df) / 2 - log_beta(df / 2, 0.5)
        worst.see("logpdf", dist.logpdf(t), peak - (df + 1) / 2 * mp.log1p(square / df), (dist, t))
        entropy = (df + 1) / 2 * (mp.digamma((df + 1) / 2) - mp.digamma(df / 2)) - peak
        worst.see("entropy", dist.entropy(), entropy, dist)
    return worst


def log_gamma_tails(a, x):
    """A gamma is the limit of a scaled beta, whose fraction converges where mpmath's own series gives up."""
    if a < 1000:
        below, above = mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, mp.inf, regularized=True)
        return log_of(below, above), log_of(above, below)
    b = max(a, x) * mp.mpf(10) ** 35
    return log_beta_tails(a, b, x / b, 1 - x / b)


@mp.workdps(120)
def gamma(count, rng):
    worst = Worst()
    for _ in range(count):
        dist = el.Gamma(10 ** rng.uniform(*[(-1, 3), (-8, 14)][rng.integers(2)]), 2.0 ** rng.integers(-20, 20))
        x = dist.mean() + dist.std() * sds_out(rng, dist.shape)
        x = x if x > 0 else abs(signed_power(rng, -280, 0)) * dist.mean()
        a, z = mp.mpf(dist.shape), mp.mpf(x) * dist.rate
        below, above = log_gamma_tails(a, z)
        worst.see("logcdf", dist.logcdf(x), below, (dist, x))
        worst.see("logsf", dist.logsf(x), above, (dist, x))
        worst.see("logpdf", dist.logpdf(x), a * mp.log(z) - z - mp.loggamma(a) - mp.log(x), (dist, x), floor=1)
        entropy = a - mp.log(dist.rate) + mp.loggamma(a) + (1 - a) * mp.digamma(a)
        worst.see("entropy", dist.entropy(), entropy, dist, floor=1)
    return worst


@mp.workdps(120)
def poisson(count, rng):
    worst = Worst()
    for _ in range(count):
        dist = el.Poisson(10 ** rng.uniform(*[(-1, 3), (-15, 15)][rng.integers(2)]))
        count = abs(np.round(dist.mean() + (1 + dist.std()) * sds_out(rng, dist.var())))
        k, rate = mp.mpf(count), mp.mpf(dist.rate)
        above, below = log_gamma_tails(k + 1, rate)
        worst.see("logcdf", dist.logcdf(count), below, (dist, count))
        worst.see("logsf", dist.logsf(count), above, (dist, count))
        worst.see("logpmf", dist.logpmf(count), k * mp.log(rate) - rate - mp.loggamma(k + 1), (dist, count))
    return worst


@mp.workdps(80)
def negative_binomial(count, rng):
    worst = Worst()
    for _ in range(count):
        dist = el.NegativeBinomial(10 ** rng.uniform(-3, 12), mu=10 ** rng.uniform(-6, 4))
        count = abs(np.round(dist.mean() + (1 + dist.std()) * sds_out(rng, 0)))
        size, mu, k = map(mp.mpf, (dist.size, dist.mu, count))
        p = size / (size + mu)
        below, above = log_beta_tails(size, k + 1, p, 1 - p)
        worst.see("logcdf", dist.logcdf(count), below, (dist, count))
        worst.see("logsf", dist.logsf(count), above, (dist, count))
        mass = size * mp.log(p) + k * mp.log1p(-p) - mp.log(size + k) - log_beta(size, k + 1)
        worst.see("logpmf", dist.logpmf(count), mass, (dist, count))
    return worst


@mp.workdps(70)
def log_normal(count, rng):
    worst = Worst()
    for _ in range(count):
        dist = el.LogNormal(rng.uniform(-20, 20), 10 ** rng.uniform(-1, 1))
        x = np.exp(dist.mu + dist.sigma * rng.uniform(-37, 37))
        z = (mp.log(x) - dist.mu) / dist.sigma
        worst.see("logcdf", dist.logcdf(x), log_of(mp.ncdf(z), mp.ncdf(-z)), (dist, x))
        worst.see("logsf", dist.logsf(x), log_of(mp.ncdf(-z), mp.ncdf(z)), (dist, x))
        worst.see("logpdf", dist.logpdf(x), mp.log(mp.npdf(z) / x / dist.sigma), (dist, x), floor=1)
    return worst


# Each sweep, with the relative error that it must stay under.
SWEEPS = {
    "Normal": (normal, 1e-14),
    "TruncatedNormal": (truncated_normal, 1e-11),
    "StudentT": (student_t, 1e-11),
    "Beta": (beta, 1e-11),
    "Binomial": (binomial, 1e-11),
    "Gamma": (gamma, 1e-11),
    "Poisson": (poisson, 1e-11),
    "NegativeBinomial": (negative_binomial, 1e-11),
    "LogNormal": (log_normal, 1e-11),
}
