"""Predictors as numbers: categories become indicators, and missing cells are filled from the other predictors."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.primitives import missing_cells, squared_distances
from ellipsa.kernels.interface import Components
from ellipsa.linalg.covariance import Covariance, covariance_of, reciprocal
from ellipsa.tables.schema import Schema
from ellipsa.values import Frozen

NUMBER, OTHER = -1, -2


class DummyCoding(Frozen):
    """The m inputs of a table: each number column itself, and an indicator for each level of each category."""

    schema: Schema
    sources: Integers
    """(m,): the column that each input comes from."""
    levels: Integers
    """(m,): the level that it indicates, OTHER for all the levels that have no indicator, or NUMBER."""

    @classmethod
    def of(cls, schema: Schema, kept: Mapping[int, Integers] | None = None) -> "DummyCoding":
        """A column in `kept` has indicators for those levels only, and one for all the rest."""
        pairs = []
        for source, column in enumerate(schema.columns):
            levels = range(len(column.levels)) if column.kind == "category" else [NUMBER]
            pairs += [(source, level) for level in ([*kept[source], OTHER] if kept and source in kept else levels)]
        return cls(schema, *np.array(pairs, dtype=np.int64).reshape(-1, 2).T)

    @cached_property
    def categories(self) -> list[int]:
        return [source for source, column in enumerate(self.schema.columns) if column.kind == "category"]

    @cached_property
    def names(self) -> list[str]:
        columns = [self.schema.columns[source] for source in self.sources]
        return [
            column.name if level == NUMBER else f"{column.name}={'(other)' if level == OTHER else column.levels[level]}"
            for column, level in zip(columns, self.levels, strict=True)
        ]

    def encode(self, values: Floats) -> Floats:
        """(n, d) to (n, m). A label that is missing or has no indicator is OTHER, or else makes all of them missing."""
        if not self.categories:
            return values
        values = values.copy()
        for source, table in zip(self.categories, self._recodings, strict=True):
            values[:, source] = table[np.nan_to_num(values[:, source], nan=-1).astype(np.intp)]
        cells = values[:, self.sources]
        return np.where((self.levels == NUMBER) | np.isnan(cells), cells, cells == self.levels)

    @cached_property
    def _recodings(self) -> list[Floats]:
        """For each category, what each level counts as, and then what a missing cell does."""
        tables = []
        for source in self.categories:
            own = self.levels[self.sources == source]
            table = np.full(len(self.schema.columns[source].levels) + 1, OTHER if OTHER in own else np.nan, np.float64)
            table[own[own >= 0]] = own[own >= 0]
            tables.append(table)
        return tables


class FilledGaps(NamedTuple):
    """The rows that had missing inputs."""

    rows: Integers
    """(r,)"""
    holes: Floats
    """(r, m): NaN where the input was missing, and zero elsewhere."""
    sds: Floats
    """(r, m): the sd of each filled input given its row's observed ones, on the standardised scale."""


class Inputs(Frozen):
    """An encoding, and the Gaussian of its inputs that fills the missing ones."""

    encoding: DummyCoding
    means: Floats
    """(m,)"""
    sds: Floats
    """(m,): zero for a constant."""
    correlation: Floats
    """(m, m), positive definite."""

    @cached_property
    def _covariance(self) -> Covariance:
        return covariance_of(self.correlation)

    @cached_property
    def _gaussian(self) -> Components:
        return Components(np.zeros(1), np.zeros((1, len(self.means))), self._covariance.whitener()[None].copy())

    def filled(self, values: Floats, complete: bool) -> tuple[Floats, FilledGaps | None]:
        """(n, m): the inputs of (n, d) cells, each missing one replaced by its mean given the rest of its row."""
        inputs = self.encoding.encode(values)
        # A label without an indicator is a gap, even in a block that has none.
        if (complete and not self.encoding.categories) or not len(rows := np.flatnonzero(np.isnan(inputs).any(axis=1))):
            return inputs, None
        standard = (inputs[rows] - self.means) * reciprocal(self.sds)
        among, columns = np.divmod(np.flatnonzero(np.isnan(standard)), standard.shape[1])
        means, variances = missing_cells(standard, self._gaussian)
        inputs, holes, sds = inputs.copy("K"), np.zeros(standard.shape), np.zeros(standard.shape)
        inputs[rows[among], columns] = self.means[columns] + means[:, 0] * self.sds[columns]
        holes[among, columns], sds[among, columns] = np.nan, np.sqrt(variances[:, 0])
        return inputs, FilledGaps(rows, holes, sds)

    def variance_along(self, slopes: Floats, gaps: FilledGaps) -> Floats:
        """(r,): the variance of slopes . (standardised inputs), given each row's observed inputs."""
        covariances = slopes @ self.correlation
        explained = squared_distances(covariances + gaps.holes, self._gaussian)[:, 0]
        return np.maximum(np.einsum("ij,ij->i", covariances, slopes) - explained, 0.0)
