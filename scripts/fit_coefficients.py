"""Write src/ellipsa/kernels/cpu/coefficients.py: rational approximations, fitted to mpmath at 60 digits.

Run it as `python scripts/fit_coefficients.py`.
"""

from pathlib import Path

import mpmath as mp

TARGET = Path(__file__).parent.parent / "src" / "ellipsa" / "kernels" / "cpu" / "coefficients.py"
NODES = 80


def fit_rational(points, numerator_degree, denominator_degree):
    """P and Q, highest power first and with Q(0) = 1, for which P / Q has a small relative error at `points`.

    Each round solves the linear problem P - y Q = 0 by least squares, weighted by the last round's Q.
    """
    denominator = [mp.mpf(1)]
    for _ in range(4):
        weights = [1 / mp.polyval(denominator, x) for x, _ in points]
        columns = [
            [w * x**k / y for w, (x, y) in zip(weights, points, strict=True)] for k in range(numerator_degree, -1, -1)
        ] + [[-w * x**k for w, (x, _) in zip(weights, points, strict=True)] for k in range(denominator_degree, 0, -1)]
        norms = [mp.norm(column) for column in columns]
        with mp.workdps(200):
            gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
            scaling = mp.diag([1 / norm for norm in norms])
            moments = mp.matrix([mp.fdot(column, weights) for column in columns])
            solution = list(scaling * mp.lu_solve(scaling * gram * scaling, scaling * moments))
        numerator, denominator = solution[: numerator_degree + 1], [*solution[numerator_degree + 1 :], mp.mpf(1)]
    return [float(c) for c in numerator], [float(c) for c in denominator]


def mills_ratio(u):
    z = 4 * u / (1 - u)
    return z, mp.ncdf(-z) / mp.npdf(z)


def normal_quantile(u):
    z = mp.expm1(u * mp.log(39.6))  # up to the quantile of the smallest float
    depth = -mp.log(2 * mp.ncdf(-z))
    return mp.sqrt(depth + 1) - 1, z / depth


def stirling_error(u):
    a = 1 / u
    return u**2, a * (mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2)


# Each curve maps u in (0, 1) to a point (x, y).
APPROXIMATIONS = [
    ("MILLS", mills_ratio, (10, 11), "P(Z > z) / pdf(z), in z >= 0"),
    ("QUANTILE", normal_quantile, (12, 13), "z / L, in sqrt(L + 1) - 1, where L = -log(2 P(Z > z))"),
    ("STIRLING", stirling_error, (10, 10), "a times the error of Stirling's log Gamma(a), in 1 / a**2 <= 1"),
]


def chebyshev_nodes(count):
    return [(1 - mp.cospi(mp.mpf(2 * k + 1) / (2 * count))) / 2 for k in range(count)]


def main():
    mp.mp.dps = 60
    lines = ['"""Numerators and denominators, highest power first. Written by scripts/fit_coefficients.py."""']
    for name, curve, degrees, meaning in APPROXIMATIONS:
        numerator, denominator = fit_rational([curve(u) for u in chebyshev_nodes(NODES)], *degrees)
        checks = map(curve, chebyshev_nodes(3 * NODES + 1))
        error = max(abs(mp.polyval(numerator, x) / mp.polyval(denominator, x) / y - 1) for x, y in checks)
        lines += ["", f"# {meaning}. Relative error {float(error):.0e}."]
        for part, coefficients in (("NUMERATOR", numerator), ("DENOMINATOR", denominator)):
            lines += [f"{name}_{part} = (", *(f"    {c!r}," for c in coefficients), ")"]
    TARGET.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
