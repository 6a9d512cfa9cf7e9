"""Predictors as numbers: categories become indicators, and missing cells are filled from the other predictors."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.errors import EllipsaError
from ellipsa.kernels.cpu.primitives import missing_cells, squared_distances
from ellipsa.kernels.interface import Components
from ellipsa.linalg.covariance import Covariance, covariance_of, reciprocal
from ellipsa.tables.schema import Schema
from ellipsa.values import Frozen

NUMBER = -1


class Encoding(Frozen):
    """The m inputs of a table: each number column itself, and an indicator for each level of each category."""

    schema: Schema
    sources: Integers
    """(m,): the column that each input comes from."""
    levels: Integers
    """(m,): the level that it indicates, or NUMBER."""

    @classmethod
    def of_every_level(cls, schema: Schema) -> "Encoding":
        pairs = [
            (source, level)
            for source, column in enumerate(schema.columns)
            for level in (range(len(column.levels)) if column.kind == "category" else [NUMBER])
        ]
        sources, levels = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        return cls(schema, sources, levels)

    @cached_property
    def categories(self) -> list[int]:
        return [source for source, column in enumerate(self.schema.columns) if column.kind == "category"]

    @cached_property
    def names(self) -> list[str]:
        columns = [self.schema.columns[source] for source in self.sources]
        return [
            column.name if level == NUMBER else f"{column.name}={column.levels[level]}"
            for column, level in zip(columns, self.levels, strict=True)
        ]

    def encode(self, values: Floats) -> Floats:
        """(n, d) to (n, m). A missing category makes all of its indicators missing."""
        if not self.categories:
            return values
        for source in self.categories:
            self._require_seen(source, values[:, source])
        cells = values[:, self.sources]
        return np.where((self.levels == NUMBER) | np.isnan(cells), cells, cells == self.levels)

    def _require_seen(self, source: int, codes: Floats) -> None:
        column, seen = self.schema.columns[source], self.levels[self.sources == source]
        unseen = np.ones(len(column.levels), dtype=bool)
        unseen[seen] = False
        present = codes[~np.isnan(codes)].astype(np.intp)
        if unseen[present].any():
            level = column.levels[present[unseen[present].argmax()]]
            raise EllipsaError(
                f"Column {column.name} holds the category {level!r}, which no row of the fit had. "
                "Correct it, make it missing, or fit on rows that include it."
            )


class Gaps(NamedTuple):
    """The rows that had missing inputs."""

    rows: Integers
    """(r,)"""
    holes: Floats
    """(r, m): NaN where the input was missing, and zero elsewhere."""
    sds: Floats
    """(r, m): the sd of each filled input given its row's observed ones, on the standardised scale."""


class Inputs(Frozen):
    """An encoding, and the Gaussian of its inputs that fills the missing ones."""

    encoding: Encoding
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

    def filled(self, values: Floats, complete: bool) -> tuple[Floats, Gaps | None]:
        """(n, m): the inputs of (n, d) cells, each missing one replaced by its mean given the rest of its row."""
        inputs = self.encoding.encode(values)
        if complete or not len(rows := np.flatnonzero(np.isnan(inputs).any(axis=1))):
            return inputs, None
        standard = (inputs[rows] - self.means) * reciprocal(self.sds)
        among, columns = np.divmod(np.flatnonzero(np.isnan(standard)), standard.shape[1])
        means, variances = missing_cells(standard, self._gaussian)
        inputs, holes, sds = inputs.copy("K"), np.zeros(standard.shape), np.zeros(standard.shape)
        inputs[rows[among], columns] = self.means[columns] + means[:, 0] * self.sds[columns]
        holes[among, columns], sds[among, columns] = np.nan, np.sqrt(variances[:, 0])
        return inputs, Gaps(rows, holes, sds)

    def variance_along(self, slopes: Floats, gaps: Gaps) -> Floats:
        """(r,): the variance of slopes . (standardised inputs), given each row's observed inputs."""
        covariances = slopes @ self.correlation
        explained = squared_distances(covariances + gaps.holes, self._gaussian)[:, 0]
        return np.maximum(np.einsum("ij,ij->i", covariances, slopes) - explained, 0.0)
