"""The distribution of one column of a table model."""

from functools import cached_property
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats
from ellipsa.distributions.categorical import Categorical
from ellipsa.distributions.dirac import Dirac
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.univariate import Continuous
from ellipsa.errors import EllipsaError
from ellipsa.table_model.filling.filler import Filler
from ellipsa.table_model.mixture.encoding import Scales


def marginal(model: Filler, position: int) -> Any:
    density, conditions = model.density, model.implied(model.conditions[None])[0]
    column, encoding = model.schema.columns[position], density.encoding
    known = np.where(np.isnan(conditions), encoding.constants, conditions)[position]
    if not np.isnan(known):
        return (
            Categorical(1.0 * (np.arange(len(column.levels)) == known), column.levels)
            if column.levels
            else Dirac(known)
        )
    adviser = model.adviser
    if column.personal:
        raise EllipsaError(f"Column {column.name} identifies people, so the model gives no distribution of it.")
    if position in model.advised and adviser.is_key(position):
        context = adviser.showing(adviser.blank_rows(1), conditions[None], ~np.isnan(conditions[None]))
        chances = adviser.label_chances(position, adviser.given(position, context, np.arange(1)))
        return Categorical(chances[0], column.levels)
    if position not in encoding.modelled:
        raise EllipsaError(f"Column {column.name} was empty in the fitted table, so it has no distribution.")
    given = encoding.encode(conditions[None])
    shares = density.responsibilities(given)[0]
    if column.kind == "category":
        assert density.mixture.level_shares is not None
        return Categorical(
            density.mixture.level_shares[dict(encoding.level_blocks())[position]] @ shares, column.levels
        )
    coordinate = encoding.number_columns.searchsorted([position])
    means, variances = kernels.on(shares).missing_cells(given.numbers, density.mixture.components)
    gap, kept = np.isnan(given.numbers[0, : coordinate[0]]).sum(), shares > 0
    return ColumnDistribution(
        shares[kept], means[gap, kept], np.sqrt(variances[gap, kept]), encoding.scales.take(coordinate)
    )


class ColumnDistribution(Continuous):
    """A mixture of normals on a column's standardised scale, seen in the column's units, before any rounding."""

    weights: Floats
    means: Floats
    sds: Floats
    scales: Scales

    def mean(self) -> Any:
        return self._moment(lambda x: x)

    def var(self) -> Any:
        mean = self.mean()
        return self._moment(lambda x: (x - mean) ** 2)

    def mode(self) -> Any:
        """The highest of the density's values on a grid of 4,000 quantiles."""
        grid = self.ppf(np.linspace(0, 1, 4002)[1:-1])
        return grid[self.logpdf(grid).argmax()]

    @cached_property
    def _normals(self) -> Normal:
        return Normal(self.means, self.sds)

    def _moment(self, function: Any) -> Any:
        nodes, weights = np.polynomial.hermite_e.hermegauss(48)
        values = self.scales.restore((self.means + self.sds * nodes[:, None])[..., None])[..., 0]
        return weights @ function(values) @ self.weights / weights.sum()

    def _mixed(self, log_function: Any, x: Floats) -> Floats:
        terms = log_function(self.scales.standardise(x.reshape(-1, 1))) + np.log(self.weights)
        return kernels.on(terms).logsumexp(terms).reshape(x.shape)

    def _logpdf(self, x: Floats) -> Floats:
        return self._mixed(self._normals.logpdf, x) - self.scales.log_jacobian(x.reshape(-1, 1)).reshape(x.shape)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        return self._mixed(self._normals.logcdf, x).clip(None, 0), self._mixed(self._normals.logsf, x).clip(None, 0)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        chosen = rng.choice(len(self.weights), shape, p=self.weights / self.weights.sum())
        return self.scales.restore(rng.normal(self.means[chosen], self.sds[chosen])[..., None])[..., 0]

    def __repr__(self) -> str:
        return f"ColumnDistribution(mean={self.mean():.6g}, sd={self.std():.6g})"
