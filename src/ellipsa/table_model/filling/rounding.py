"""What the values of each column look like: their grid, decimals and bounds."""

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.values import Frozen

UNROUNDED = -1


class Rounding(Frozen):
    """One entry per column. The grid and the bounds follow the column's units; the rest only dresses outputs."""

    steps: Floats
    """Every value is anchor + a whole number of steps. 0 where there is no grid."""
    anchors: Floats
    atoms: Floats
    """(d, a): the few values of a column that has no grid and no others, then NaN."""
    lowest: Floats
    """A least value that many rows pile up against, or minus infinity."""
    highest: Floats
    reach: Floats
    """(d, 2): the range in which a new value is plausible."""
    decimals: Integers
    """The most decimals that a value has, or UNROUNDED."""
    non_negative: Booleans

    @property
    def slack(self) -> Floats:
        """(d,): how far rounding errors may move a value of a column that has no decimals to be rounded to."""
        return np.where(self.decimals == UNROUNDED, 1e-13 * np.nan_to_num(np.abs(self.reach), posinf=0).max(axis=1), 0)

    def take(self, columns: Integers) -> "Rounding":
        return Rounding(**{name: field[columns] for name, field in self.__getstate__().items()})

    def on_grid(self, values: Floats) -> Floats:
        """(..., d) values moved to the nearest grid point within the bounds."""
        steps = np.where(self.steps > 0, self.steps, np.inf)
        snapped = self.anchors + self.steps * np.rint((values - self.anchors) / steps)
        values = np.where(self.steps > 0, snapped, values).clip(self.lowest, self.highest)
        few = np.flatnonzero(~np.isnan(self.atoms[:, 0]))
        nearest = np.nan_to_num(np.abs(values[..., few, None] - self.atoms[few]), nan=np.inf).argmin(axis=-1)
        values[..., few] = np.where(np.isnan(values[..., few]), np.nan, self.atoms[few, nearest])
        return values

    def bounded(self, values: Floats) -> Floats:
        return values.clip(np.where(self.non_negative, self.lowest.clip(0), self.lowest), self.highest)

    def implausible(self, values: Floats) -> Booleans:
        """Beyond the column's reach, or negative where cutting off at zero would make a pile that the column lacks."""
        negative = self.non_negative & (self.lowest < 0) & (values < -self.steps / 2)
        values = values.clip(self.lowest, self.highest)
        return negative | (values < self.reach[:, 0]) | (values > self.reach[:, 1])

    def to_decimals(self, values: Floats, where: Booleans | bool = True) -> Floats:
        rounded = (self.decimals != UNROUNDED) & where
        unit = 10.0 ** np.where(rounded, self.decimals, 0)
        return np.where(rounded, np.rint(values * unit) / unit, values) + 0.0  # no negative zero

    def dressed(self, values: Floats, to_decimals: bool = False) -> Floats:
        """Values as the column could hold them. Off a grid only whole numbers are rounded, unless `to_decimals`."""
        values = self.on_grid(self.bounded(values))
        values = np.where(self.non_negative & (values < -1e-6 * self.steps), values + self.steps, values)
        return self.bounded(self.to_decimals(values, (self.decimals == 0) | (self.steps > 0) | to_decimals))
