"""A folder or a glob of files of one format, as one table."""

import os
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import text_array
from ellipsa.tables.file import TABLE_NAME, EmptyTableError, File, file_option
from ellipsa.tables.formats.kinds import kind_of
from ellipsa.tables.formats.source import Loader, Source, conformed, with_facts
from ellipsa.tables.request import FilePart, Origin
from ellipsa.tables.schema import listing

# Such a table's folder keeps the files of deleted and replaced rows, and only its log says which are current.
_LOGS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
_DOCUMENTS = ("readme", "license", "licence", "manifest", "makefile", "notes")


def open_folder(file: File, found: Sequence[str], open_one: Callable[[File], Source]) -> Source:
    _refuse_logged_tables(file, found)
    paths, others = _choose(file, found)
    kinds = {kind_of(path, path): path for path in reversed(paths) if os.path.getsize(path)}
    if len(kinds) > 1:
        examples = " and ".join(f"{path} is {kind}" for kind, path in kinds.items())
        raise EllipsaError(f"{file.path} mixes formats: {examples}. Choose one with a glob in quotes, such as '*.csv'.")
    sources: dict[int, Source] = {}
    for index, path in enumerate(paths):
        try:
            if os.path.getsize(path):
                sources[index] = open_one(file._replace(path=path))
        except EmptyTableError:
            continue  # a day without rows
    if not sources:
        raise EmptyTableError(f"The files of {file.path} are empty. Give a table with at least one row.")

    root = file.path if os.path.isdir(file.path) else os.path.commonpath(list(map(os.path.abspath, paths)))
    keys = {index: _keys(paths[index], root, source.fields) for index, source in sources.items()}
    schemas = {
        paths[index]: pa.schema([*source.fields, *(pa.field(name, pa.string()) for name in keys[index])])
        for index, source in sources.items()
    }
    # A JSON record leaves out what it has no value for.
    fields = _common_fields(schemas, file.path, same_names="JSON" not in kinds)

    def conforming(own: Callable[[Source], Iterable[Loader]]) -> Iterator[Loader]:
        for index, source in sources.items():
            yield from (partial(_conform, load, fields, keys[index], index, paths[index]) for load in own(source))

    counted = all(source.counts for source in sources.values())
    sizes = {index: sum(source.counts or ()) for index, source in sources.items()}
    parts = tuple(FilePart(path, sizes.get(index, 0)) for index, path in enumerate(paths))
    notes = [*dict.fromkeys(note for source in sources.values() for note in source.notes)]
    notes += [f"Passed over these other files in {file.path}: {listing(others, 5)}."] * bool(others)
    return Source(
        fields,
        replace(_common_origin([source.origin for source in sources.values()], file), parts=parts),
        partial(conforming, lambda source: source.loaders()),
        min(source.at_once for source in sources.values()),
        sum(source.n_bytes for source in sources.values()),
        tuple(notes),
        [count for source in sources.values() for count in source.counts or ()] if counted else None,
        (lambda: list(conforming(lambda source: source.parts()))) if counted else None,  # type: ignore[misc]
    )


def _refuse_logged_tables(file: File, paths: Sequence[str]) -> None:
    for folder in {folder for path in paths for folder in Path(os.path.abspath(path)).parents}:
        for log, what in _LOGS.items():
            if os.path.isdir(folder / log.partition("/")[0]) and next(folder.glob(log), None):
                raise EllipsaError(
                    f"{file.path} belongs to {what} table, whose files also hold rows that were deleted or replaced. "
                    "Export its current rows to Parquet, or load them with its own library and pass the frame."
                )


def _choose(file: File, paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """The table's files, and the names of the others. Hive's parts have no extension, and a README is no part."""
    if not os.path.isdir(file.path):
        return list(paths), []
    named = [path for path in paths if TABLE_NAME.search(path)]
    unnamed = [path for path in paths if not Path(path).stem.lower().startswith(_DOCUMENTS)]
    bare = [path for path in unnamed if not Path(path).suffix]
    parquet = [path for path in paths if path.lower().endswith(".parquet") or _is_parquet(path)]
    chosen = {*(parquet or named or unnamed), *bare}
    if not chosen:
        raise EllipsaError(f"{file.path} is a folder with no tables in it. Name a file.")
    others = [os.path.relpath(path, file.path) for path in paths if path not in chosen]
    return [path for path in paths if path in chosen], others


def _is_parquet(path: str) -> bool:
    try:
        return kind_of(path, path) == "Parquet"
    except EllipsaError:
        return not os.access(path, os.R_OK)  # so that a part that cannot be read is an error, and not passed over


def _keys(path: str, root: str, fields: pa.Schema) -> dict[str, str | None]:
    """Columns that stand in the names of folders, as in year=2020."""
    pairs = (folder.split("=", 1) for folder in Path(os.path.relpath(path, root)).parent.parts if "=" in folder)
    return {
        name: None if value == "__HIVE_DEFAULT_PARTITION__" else urllib.parse.unquote(value)
        for name, value in pairs
        if name not in fields.names
    }


def _common_fields(schemas: Mapping[str, pa.Schema], title: str, same_names: bool) -> pa.Schema:
    first = next(iter(schemas))
    for path, schema in schemas.items():
        if same_names and (unshared := set(schemas[first].names) ^ set(schema.names)):
            raise EllipsaError(
                f"{path} and {first} are not parts of one table: only one has {listing(sorted(unshared))}. "
                "Name only files with the same columns."
            )
    try:
        return pa.unify_schemas(list(schemas.values()), promote_options="permissive").remove_metadata()
    except pa.ArrowException as error:
        raise EllipsaError(f"The files of {title} differ in their types ({error}). Make them agree.") from None


def _common_origin(origins: Sequence[Origin], file: File) -> Origin:
    types: dict[str, set[str]] = {}
    marks: dict[str, str] = {}
    for origin in origins:
        for name, kind in origin.types.items():
            types.setdefault(name, set()).add(kind)
        for name, mark in origin.marks.items():
            if marks.setdefault(name, mark) != mark:
                raise EllipsaError(
                    f"The files of {file.path} differ in the decimal mark of column {name}. "
                    f"Give it with {file_option('decimal')}."
                )
    sheets = [origin.sheet for origin in origins if origin.sheet]
    return replace(
        origins[0],
        file=file,
        types={name: min(own) for name, own in types.items() if len(own) == 1},
        marks=marks,
        sheet=sheets[0].joined(sheets) if sheets else None,
    )


def _conform(load: Loader, fields: pa.Schema, keys: Mapping[str, str | None], part: int, path: str) -> pa.Table:
    cells = load()
    for name, value in keys.items():
        cells = cells.append_column(name, pa.repeat(text_array([value])[0], len(cells)))
    try:
        return with_facts(conformed(cells, fields).replace_schema_metadata(cells.schema.metadata), part=part)
    except pa.ArrowException as error:
        raise EllipsaError(
            f"{path} differs in its types from the files beside it ({error}). Make them agree."
        ) from None
