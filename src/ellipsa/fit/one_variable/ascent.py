"""Newton's method for a log-likelihood that is a black box, with no derivatives and no known scale.

Each parameter's finite-difference step is whatever moves the rows' log-likelihoods by a set amount, so units and
offsets change nothing.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.progress import Reporter

_EPSILON = float(np.finfo(np.float64).eps)
_MOST_STEPS = 1000
_MOST_DETOURS = 4
_PROBE = 2e-3  # the change in a row's log-likelihood that balances rounding against the stencil's own error
_FLAT = 1e-7  # an eigenvalue of the curvature, on the correlation scale, that cannot be told from zero


@dataclass(frozen=True)
class Curvature:
    """The log-likelihood about a point. Over the free parameters, divided by `units`, its curvature has these axes."""

    free: Booleans
    """False for a parameter that the slope holds against a bound."""
    units: Floats
    curvatures: Floats
    axes: Floats
    slopes: Floats
    """Along each axis."""
    flat: Booleans
    """Axes along which the curvature cannot be told from zero."""
    cramped: bool
    """Whether there was no room to measure the shape, as at a spike or at an edge that no bound declares."""

    def move(self, lengths: Floats) -> Floats:
        """The change in the parameters for these lengths along the axes."""
        change = np.zeros(len(self.free))
        change[self.free] = self.units * (self.axes @ lengths)
        return change


class NewtonAscent:
    """Climbs `weights @ row_logliks(point)` within bounds. `row_logliks` gives None at an impossible point."""

    def __init__(
        self,
        row_logliks: Callable[[Floats], Floats | None],
        weights: Floats,
        start: Floats,
        lower: Floats,
        upper: Floats,
    ) -> None:
        self._row_logliks, self._shares, self._lower, self._upper = row_logliks, weights / weights.sum(), lower, upper
        self.point = start
        self.rows: Any = row_logliks(start)
        self._steps = 1e-3 * np.where(start == 0, 1, abs(start))
        self.n_iter = 0

    def run(self, report: Reporter) -> Curvature | None:
        """The shape of the mean log-likelihood at the top, or None if the climb ended anywhere else."""
        shape = self._newton(report)
        for _ in range(_MOST_DETOURS):
            if shape is not None or not self._detour():
                break
            shape = self._newton(report)
        return shape

    def _detour(self) -> bool:
        """Leave, or slide along, an edge that bounds omit, where differences fail, by the simplex method."""
        from scipy.optimize import minimize

        origin, widths = self.point, self._upper - self._lower
        units = 0.1 * np.where(np.isfinite(widths), widths, np.where(origin == 0, 1, abs(origin)))

        def loss(change: Floats) -> float:
            rows = self._row_logliks(np.clip(origin + units * change, self._lower, self._upper))
            return math.inf if rows is None else float(self._shares @ (self.rows - rows))

        corners = [min(move, -move, key=loss) for move in np.eye(len(origin))]
        options = {"initial_simplex": [0 * origin, *corners], "xatol": 1e-9, "fatol": 1e-13}
        return self._try(units * minimize(loss, 0 * origin, method="Nelder-Mead", options=options).x, 1e-10)

    def _newton(self, report: Reporter) -> Curvature | None:
        while self.n_iter < _MOST_STEPS:
            self.n_iter += 1
            report("Maximising the likelihood", self.n_iter, None)
            shape = self._shape()
            if shape is None:
                return None
            # Damping by the slope keeps the steps from wandering along a ridge, and vanishes at the top.
            sizes = np.maximum(abs(shape.curvatures), _FLAT) + min(math.hypot(*shape.slopes), 0.1)
            promised = shape.slopes**2 @ (1 / sizes)
            saddle = shape.curvatures < -1e-3
            # At a saddle there may be no slope to follow, but the way up is along the axis that curves upwards.
            pull = np.where(saddle, np.copysign(np.maximum(abs(shape.slopes), 0.01), shape.slopes), shape.slopes)
            if (promised < 1e-13 and not saddle.any()) or not self._climb(shape, pull, sizes):
                # The last step gains less than rounding, so it is taken on trust.
                self._try(shape.move(np.where(shape.flat, 0, shape.slopes / sizes)), least_gain=-1e-13)
                return self._shape() if promised < 1e-9 and not shape.cramped else None
        return None

    def _climb(self, shape: Curvature, pull: Floats, sizes: Floats) -> bool:
        """Damp Newton's step until it gains, then lengthen it for as long as it still does."""
        for damping in (0, *10.0 ** np.arange(-4, 12)):
            change = shape.move(pull / (sizes + damping))
            if self._try(change):
                while self._try(change):
                    change = 2 * change
                return True
        return False

    def _try(self, change: Floats, least_gain: float = 4 * _EPSILON) -> bool:
        point = np.clip(self.point + change, self._lower, self._upper)
        rows = self._row_logliks(point) if np.isfinite(point).all() else None
        if rows is None or not self._shares @ (rows - self.rows) > least_gain:
            return False
        self.point, self.rows = point, rows
        return True

    def _centre(self, steps: Floats) -> Floats:
        """The nearest point about which a stencil fits within the bounds."""
        return np.clip(self.point, self._lower + 1.5 * steps, self._upper - 1.5 * steps)

    def _tune_step(self, index: int, wanted: float) -> float:
        """Fit one parameter's step to the `wanted` change. Gives the change, or NaN if there is no room for one."""
        own = np.arange(len(self.point)) == index
        widest = min((self._upper[index] - self._lower[index]) / 4, 1e290)
        least, most = 4 * np.spacing(abs(self.point[index])), widest
        step = self._steps[index]
        for _ in range(40):
            self._steps[index] = step = min(max(step, least), most)
            centre = self._centre(own * step)
            before, after = (self._row_logliks(centre + own * sign * step) for sign in (-1, 1))
            if before is None or after is None:
                most = step = step / 8
                continue
            moved = max(abs(before - self.rows).max(), abs(after - self.rows).max())
            if wanted / 3 < moved < 3 * wanted or (step >= most if moved < wanted else step <= least):
                walled = most < widest and 0 < moved < wanted / 1000
                return math.nan if walled or moved > 100 * wanted else moved
            # Where the change is second order, a full correction would overshoot for ever.
            step *= np.clip(wanted / moved, 1e-12, 1e12) ** 0.7
        return 0.0 if most == widest else math.nan

    def _differences(self, centre: Floats, steps: Floats) -> tuple[Floats, Floats] | None:
        """The slope and the second derivative of the mean log-likelihood at `centre`, per step."""
        base, moves = self._row_logliks(centre), np.diag(steps)
        pairs = list(itertools.combinations(range(len(steps)), 2))
        gains = []
        for move in [*moves, *(moves[i] + moves[j] for i, j in pairs)]:
            after, before = self._row_logliks(centre + move), self._row_logliks(centre - move)
            if base is None or after is None or before is None:
                return None
            gains.append((self._shares @ (after - before) / 2, self._shares @ ((after - base) + (before - base))))
        slopes, bends = np.transpose(gains)
        second = np.diag(bends[: len(steps)])
        for (i, j), bend in zip(pairs, bends[len(steps) :], strict=True):
            second[i, j] = second[j, i] = (bend - bends[i] - bends[j]) / 2
        return slopes[: len(steps)], second

    def _shape(self) -> Curvature | None:
        size = max(1.0, float(self._shares @ abs(self.rows)))
        wanted = _PROBE * max(1.0, abs(self.rows).max() / 1000)
        moved = np.array([self._tune_step(index, wanted) for index in range(len(self.point))])
        # Near a bound, a shorter step is better than a stencil that is not about the point.
        room = np.minimum(self.point - self._lower, self._upper - self.point) / 2
        reach = np.where(room > self._steps / 30, np.minimum(room, self._steps), self._steps)
        for shrink in 8.0 ** -np.arange(6):  # a step in two parameters at once may be the first to be impossible
            steps = 2 * ((abs(self.point) + shrink * reach / 2) - abs(self.point))  # exact, and so is its half
            centre = self._centre(steps)
            coarse, fine = self._differences(centre, steps), self._differences(centre, steps / 2)
            if coarse and fine and steps.all():
                break
        else:
            return None
        # Richardson's extrapolation cancels the leading error of both.
        curvature = (coarse[1] - 16 * fine[1]) / 3
        slope = (8 * fine[0] - coarse[0]) / 3 - curvature @ ((self.point - centre) / steps)

        noise = 200 * _EPSILON * size
        diagonal = abs(curvature.diagonal())
        firm = abs(slope) > 1e-5 * np.sqrt(diagonal) + noise
        free = ~(firm & np.where(slope < 0, self.point <= self._lower, self.point >= self._upper))
        # A parameter that hardly matters across its whole range must not be magnified until it seems to.
        scales = np.sqrt(np.maximum(diagonal, np.where(moved < wanted / 3, wanted**2, noise)))[free]
        scaled = np.where(abs(curvature) > noise, curvature, 0)[np.ix_(free, free)] / scales[:, None] / scales
        curvatures, axes = np.linalg.eigh(scaled)
        slopes = axes.T @ (np.where(abs(slope) > noise, slope, 0)[free] / scales)
        # Just off a curved ridge, the slope that is left over shows up as curvature along it.
        doubt = noise + abs(slope[free]).max(initial=0)
        least = _FLAT if (centre == self.point)[free].all() else 10 * _PROBE
        flat = curvatures < least + doubt * (axes.T**2 @ scales**-2.0)
        return Curvature(
            free, steps[free] / scales, curvatures, axes, slopes, flat, cramped=bool(np.isnan(moved).any())
        )
