"""Gives each column of a table its role, and from a census of the cells, the table its layout."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from ellipsa.arrays import ColumnKey
from ellipsa.errors import EllipsaError
from ellipsa.tables.blocks import Block
from ellipsa.tables.columns.labels import label_key
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.reading import Reading, Role
from ellipsa.tables.columns.settling import Settler, Wanted, depth_of
from ellipsa.tables.columns.survey import Census, take_census
from ellipsa.tables.file import file_option, option
from ellipsa.tables.request import Origin, Request, is_key
from ellipsa.tables.schema import Column, Schema, listing, position_of


class Plan:
    """What is wanted of each column. Everything that names alone can show to be wrong is refused here."""

    def __init__(self, fields: pa.Schema, origin: Origin, request: Request) -> None:
        self.fields, self.origin, self.request = fields, origin, request
        self.names, self.types = tuple(fields.names), fields.types
        self.roles: dict[int, Role] = dict.fromkeys(self._positions(request.ignore), "ignored")
        self.wanted: dict[int, Wanted] = {}
        categorical = self._positions(request.categorical)
        if is_key(request.weights):
            self._set_aside(request.weights, "weights", "number")
        if is_key(request.target):
            self._set_aside(request.target, "target", self._target_wanted(categorical))

        free = [position for position in range(len(self.names)) if position not in self.roles]
        self.sources: list[int | None]
        if request.like is not None:
            self.sources = self._match(request.like, free)
            pairs = zip(self.sources, request.like.columns, strict=True)
            self.wanted |= {source: column for source, column in pairs if source is not None}
        else:
            self.sources = list(free)
            usual: Wanted = "any" if request.mixed else "number"
            self.wanted |= {position: "category" if position in categorical else usual for position in free}
        self.surveyed = {
            position: depth
            for position, wanted in self.wanted.items()
            if (depth := depth_of(self.names[position], self.types[position], wanted))
        }

    @property
    def census_taker(self) -> "partial[Census]":
        """The function of a batch of cells whose results add up to what `layout` needs."""
        return partial(take_census, wanted=self.surveyed, na=self.origin.file.na if self.origin.file else ())

    def layout(self, census: Census) -> Layout:
        surveys = census.finished
        settler = Settler.of(self.origin, self.names, surveys)
        readings = []
        for position, (name, kind) in enumerate(zip(self.names, self.types, strict=True)):
            if position in self.wanted:
                reading = settler.read(name, kind, surveys.get(position), self.wanted[position])
                readings.append(replace(reading, role=self.roles[position]) if position in self.roles else reading)
            else:
                readings.append(Reading(name, "ignored", remark="" if position in self.roles else "not in the model"))
        schema, sources = self.request.like, self.sources
        if schema is None:
            sources = [source for source in sources if source is not None and readings[source].column]
            columns: Any = tuple(readings[source].column for source in sources if source is not None)
            if not columns and not is_key(self.request.target):
                reasons = "; ".join(f"{reading.name} is {reading}" for reading in readings[:5]) or "it has none"
                unsplit = self.origin.delimiter is not None and len(readings) == 1
                remedy = f" If it has more columns, give their separator with {file_option('delimiter')}." * unsplit
                raise EllipsaError(f"No column of {self.origin.title} can be modelled: {reasons}.{remedy}")
            schema = Schema(columns, self.origin.named, self.names if len(columns) < len(self.names) else ())
        strays, unlabelled = self.request.keep_strays, self.request.keep_unlabelled
        return Layout(tuple(readings), schema, tuple(sources), self.origin, strays, settler.decimal, unlabelled)

    def _positions(self, keys: Iterable[ColumnKey]) -> list[int]:
        return [position_of(key, self.names) for key in keys]

    def _set_aside(self, key: ColumnKey, role: Role, wanted: Wanted) -> None:
        position = position_of(key, self.names)
        if self.roles.setdefault(position, role) != role:
            raise EllipsaError(f"Column {self.names[position]} cannot be both the {role} and {self.roles[position]}.")
        self.wanted[position] = wanted

    def _target_wanted(self, categorical: Sequence[int]) -> Wanted:
        kind = self.request.target_kind
        if isinstance(kind, Column) or kind == "number":
            return kind
        listed = position_of(self.request.target, self.names) in categorical
        return "classes" if kind == "category" or listed else "target"

    def _match(self, like: Schema, free: list[int]) -> list[int | None]:
        if not like.columns:
            return []  # only the cells are wanted
        names = self.names
        if not (like.named and self.origin.named):
            if len(free) == len(like.columns):
                return list(free)
            if len(names) not in (len(like.columns), len(like.source_names)):
                raise width_error(len(free), like)
            names = like.names if len(names) == len(like.columns) else like.source_names
        exact = {name: position for position, name in enumerate(names)}
        loose = {label_key(name): position for name, position in exact.items() if name not in like.names}
        found = [exact.get(name, loose.get(label_key(name))) for name in like.names]
        absent = [name for name, position in zip(like.names, found, strict=True) if position is None]
        absent = [name for name in absent if name not in self.request.ignore]
        if absent:
            raise EllipsaError(
                f"The model needs {listing(absent)}, which {self.origin.title} lacks. "
                f"Its columns are {listing(names)}. Add or rename them, or fit again with {option('ignore')}."
            )
        return [None if position in self.roles else position for position in found]


def read_cells(cells: pa.Table, request: Request, origin: Origin | None = None) -> tuple[Layout, Block]:
    """Settle and encode some cells at one go."""
    plan = Plan(cells.schema, origin or Origin(), request)
    layout = plan.layout(plan.census_taker(cells))
    return layout, layout.encode(cells, 0)


def width_error(width: int, like: Schema) -> EllipsaError:
    return EllipsaError(
        f"The table has {width} columns, but the model has {len(like.columns)}: {listing(like.names)}. "
        "Give one for each, in that order."
    )
