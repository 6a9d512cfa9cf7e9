"""What every regression offers: predictions with both kinds of uncertainty, and densities."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Floats, TableLike
from ellipsa.display import printable
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.student_t import StudentT
from ellipsa.distributions.warped import student
from ellipsa.errors import require_share
from ellipsa.models.regression.curves import Scaling
from ellipsa.models.regression.design import pieces
from ellipsa.models.regression.passes import on_host
from ellipsa.models.regression.printing import counted
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Column, Schema
from ellipsa.values import Fitted

# Degrees of freedom that differ by row are kept above this, where a Student-t still has a variance.
FEWEST_ROW_DF = 2.5


class Prediction(NamedTuple):
    """An array each, with an entry per row."""

    mean: Array
    sd_noise: Array
    """The spread that would remain with unlimited rows to fit."""
    sd_model: Array
    """The uncertainty of `mean`: from the coefficients, and from any missing predictor."""
    lower: Array
    """With `upper`, the interval for a new observation."""
    upper: Array
    mean_lower: Array
    """With `mean_upper`, the interval for the mean."""
    mean_upper: Array


class Belief(NamedTuple):
    """A new standardised target is mean + sqrt(widening * (noise + model)) times a Student-t with `df`."""

    mean: Floats
    noise: Floats | float
    model: Floats
    df: Floats | float
    widening: float = 1.0


class Regression(Fitted, ABC):
    """The distribution of a number given predictors."""

    target: Column

    @property
    @abstractmethod
    def schema(self) -> Schema:
        """The predictors' columns."""

    @abstractmethod
    def _cells_per_row(self, incomplete: bool) -> float:
        """The size of what is worked out for each row."""

    @abstractmethod
    def _intervals(self, cells: Block, level: float) -> tuple[Floats, ...]:
        """The fields of `Prediction`."""

    @abstractmethod
    def _parameters(self, cells: Block) -> tuple[Floats, ...]:
        """The arguments of `_distribution`."""

    @abstractmethod
    def _distribution(self, *parameters: Floats) -> Any: ...

    @abstractmethod
    def _log_densities(self, cells: Block) -> tuple[Floats, ...]: ...

    @abstractmethod
    def _describe(self) -> list[str]:
        """The lines of the summary, but for its notes."""

    def predict(self, X: TableLike, level: float = 0.95) -> Prediction:
        """The mean at each row of `X`, the noise and model sds, and intervals for a new observation and the mean."""
        require_share("level", level)
        rows = open_rows(X, like=self.schema, mixed=True)
        return Prediction(*rows.map(partial(self.predict_block, level=float(level))))

    def logpdf(self, X: TableLike, y: Any) -> Array:
        """The log of the predictive density of each `y`, which counts the model's uncertainty as the intervals do.

        It is NaN where `y` is missing.
        """
        return open_rows(X, like=self.schema, mixed=True, target=y, target_kind=self.target).map(self.logpdf_block)

    def predictive(self, X: TableLike) -> Any:
        """The distribution of a new observation at each row of `X`."""
        rows = open_rows(X, like=self.schema, mixed=True)
        parameters = rows.map(partial(self._by_piece, compute=self._parameters))
        return self._distribution(*(np.asarray(kernels.to_host(each)) for each in parameters))

    def predict_block(self, block: Block, level: float) -> tuple[Array, ...]:
        """The fields of `predict` for a block of rows opened with `schema`."""
        return self._by_piece(block, partial(self._intervals, level=level))

    def logpdf_block(self, block: Block) -> Array:
        """`logpdf` for a block of rows opened with `schema` and a target."""
        return self._by_piece(block, self._log_densities)[0]

    def _on_host(self, block: Block) -> Block:
        return on_host(block)

    def _by_piece(self, block: Block, compute: Callable[[Block], tuple[Floats, ...]]) -> tuple[Array, ...]:
        """`compute` on the host, a few rows at a time, with its results joined on the block's device."""
        host = self._on_host(block)
        spans = pieces(len(host.values), self._cells_per_row(not host.complete))
        with np.errstate(over="ignore", invalid="ignore"):  # rows absurdly far from the data get infinite intervals
            results = [
                compute(Block(host.values[span], None, _part(host.target, span), complete=host.complete))
                for span in spans
            ]
        joined = results[0] if len(results) == 1 else map(np.concatenate, zip(*results, strict=True))
        return tuple(kernels.beside(block.values, each) for each in joined)

    def _on_rows(self) -> str:
        return f" on {counted(self.fit_info.n_rows)}" if self.fit_info and self.fit_info.n_rows else ""

    def __repr__(self) -> str:
        notes = self.fit_info.notes if self.fit_info else ()
        return "\n".join(map(printable, [*self._describe(), *notes]))


class StudentRegression(Regression):
    """A regression under which a new target is Gaussian, or Student-t where the noise is estimated."""

    scaling: Scaling

    @property
    @abstractmethod
    def df(self) -> float:
        """The degrees of freedom left for the noise."""

    @abstractmethod
    def _belief_of(self, cells: Block) -> Belief:
        """What the model expects of these rows."""

    def _intervals(self, cells: Block, level: float) -> tuple[Floats, ...]:
        belief, scale = self._belief_of(cells), self.scaling.scale
        mean = self.scaling.restore(belief.mean)
        sd_noise, sd_model = np.full(len(mean), np.sqrt(belief.noise) * scale), np.sqrt(belief.model) * scale
        multiple = t_multiple(belief.df, level) * math.sqrt(belief.widening)
        reach, mean_reach = np.sqrt(belief.noise + belief.model) * (multiple * scale), sd_model * multiple
        return mean, sd_noise, sd_model, mean - reach, mean + reach, mean - mean_reach, mean + mean_reach

    def _parameters(self, cells: Block) -> tuple[Floats, ...]:
        belief = self._belief_of(cells)
        scale = np.sqrt(belief.widening * (belief.noise + belief.model)) * self.scaling.scale
        return self.scaling.restore(belief.mean), scale, np.full(len(scale), belief.df)

    def _distribution(self, *parameters: Floats) -> Normal | StudentT:
        mean, scale, df = parameters
        return student(df, mean, scale)

    def _log_densities(self, cells: Block) -> tuple[Floats, ...]:
        belief = self._belief_of(cells)
        assert cells.target is not None
        scale = np.sqrt(belief.widening * (belief.noise + belief.model))
        errors = (self.scaling.standardise(cells.target) - belief.mean) / scale
        standard = student(belief.df if self.df > 0 else 1.0).logpdf(errors)
        return (standard - np.log(scale) - math.log(self.scaling.scale),)


def t_multiple(df: Floats | float, level: float) -> Any:
    """How many scales either side of its centre hold `level` of a Student-t."""
    return np.sinh(_multiples_by_row(level)(1 / df)) if isinstance(df, np.ndarray) else _multiple(df, level)


@lru_cache(maxsize=256)
def _multiple(df: float, level: float) -> float:
    return float(student(df).isf((1 - level) / 2)) if df > 0 else math.inf


@lru_cache(maxsize=16)
def _multiples_by_row(level: float) -> Any:
    """A quantile takes microseconds, but its asinh is so smooth in 1 / df that 13 of them give the rest to 9 digits."""
    return np.polynomial.Chebyshev.interpolate(
        lambda reciprocal: np.arcsinh(StudentT(1 / reciprocal).isf((1 - level) / 2)), 12, (0, 1 / FEWEST_ROW_DF)
    )


def _part(column: Floats | None, span: slice) -> Floats | None:
    return None if column is None else column[span]
