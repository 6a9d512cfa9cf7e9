"""A linear map under which columns are uncorrelated and have unit variance."""

import os
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Floats, TableLike
from ellipsa.distributions.gaussian_set import is_one_row
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.kernels.cpu import dense
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema
from ellipsa.values import Fitted


class Whitening(Fitted):
    """z = W (x - mu), for a W with W cov W' the identity. Get one from `fit.whitening`.

    Unless it reduces the columns, W'W is the precision, so Euclidean distance after it is Mahalanobis distance before.
    """

    gaussian: MultivariateNormal
    """The estimate that is whitened."""
    matrix: Floats
    """(k, d): W."""
    method: str

    def __repr__(self) -> str:
        return f"Whitening(method={self.method!r}, {self.gaussian.dim} columns to {len(self.matrix)})"

    @property
    def schema(self) -> Schema:
        return self.gaussian.schema

    @property
    def mu(self) -> Floats:
        """(d,)"""
        return self.gaussian.mu

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the whitened columns: pc1, pc2 and so on for principal components, otherwise the input's."""
        return self._white_schema.names

    @cached_property
    def colouring(self) -> Floats:
        """(d, k): cov W', which takes z back to x - mu."""
        factor = self.gaussian.covariance.factor()
        colouring = factor @ (self.matrix @ factor).T
        colouring.flags.writeable = False
        return colouring

    @cached_property
    def _white_schema(self) -> Schema:
        if self.method.startswith("pca"):
            return Schema.of_numbers(len(self.matrix), tuple(f"pc{index + 1}" for index in range(len(self.matrix))))
        return Schema(self.schema.columns, self.schema.named)

    def transform(self, X: TableLike) -> Any:
        """(n, k): the whitened rows. A frame or a path gives a frame, and a float32 array gives float32.

        A missing cell counts as its mean given the rest of its row, so that the length of z is the Mahalanobis
        distance over the observed cells.
        """
        return _mapped(X, self.schema, self._white_schema, self.transform_block)

    def inverse_transform(self, Z: TableLike) -> Any:
        """(n, d): the rows that whiten to `Z`. After a reduction, their means given the components that were kept."""
        return _mapped(Z, self._white_schema, self.schema, self._colour_block)

    def transform_block(self, block: Block, out: Floats | None = None) -> Array:
        """(n, k): `transform` of a block of rows that were opened like `schema`, into `out` if that is given."""
        values = block.values if block.complete else self.gaussian.completed(block.values)
        return _affine(values, self.mu, self.matrix, None, out)

    def _colour_block(self, block: Block, out: Floats | None = None) -> Array:
        values = block.values if block.complete else kernels.namespace(block.values).nan_to_num(block.values)
        return _affine(values, np.zeros(len(self.matrix)), self.colouring, self.mu, out)


def _affine(values: Array, centre: Floats, matrix: Floats, offset: Floats | None, out: Floats | None) -> Array:
    if out is None:
        return kernels.on(values).affine(values, centre, matrix, offset)
    return dense.affine(values, centre, matrix, offset, out)


def _mapped(table: TableLike, source: Schema, result: Schema, compute: Callable[..., Array]) -> Any:
    """`compute` of every block, in the form in which the table came."""
    rows, names = open_rows(table, like=source), result.names
    in_pandas = rows.library.name == "pandas" and rows.library.source is table and table.ndim == 2
    if not in_pandas and (isinstance(table, str | os.PathLike) or hasattr(type(table), "columns")):
        from ellipsa.tables.arrow import arrow_table

        return rows.frame(lambda block: arrow_table(dict(zip(names, kernels.to_host(compute(block)).T, strict=True))))

    kinds = table.dtypes.tolist() if in_pandas else [getattr(table, "dtype", None)]
    single = all(str(kind).endswith("float32") for kind in kinds)
    if type(rows) is ArrayRows and not single:
        # The map costs little more than a copy does, so each block is written straight to its place.
        mapped = np.empty((rows.n_rows, len(names)))
        deque(rows.stream(lambda block: compute(block, mapped[block.start :][: len(block.values)])), maxlen=0)
    else:
        mapped = rows.map((lambda block: _single(compute(block))) if single else compute)
    if in_pandas:  # it takes an array as it is, where a way through Arrow would copy it twice
        labels = names if result.named or len(names) != table.shape[1] else table.columns
        return type(table)(mapped, index=table.index, columns=labels, copy=False)
    return mapped[0] if is_one_row(table, source) else mapped


def _single(values: Array) -> Array:
    return values.float() if kernels.is_tensor(values) else values.astype(np.float32)
