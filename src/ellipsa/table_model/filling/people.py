"""Which rows of a table are about the same person."""

from ellipsa.tables.columns.names import names_past
from ellipsa.tables.schema import Schema

# With fewer people than this, a fold that holds some of them out has learnt too little of the others.
FEWEST_PEOPLE = 10


def person_columns(schema: Schema) -> list[int]:
    """The columns that identify people. A table without any still tells them apart by their dates of birth."""
    columns = list(enumerate(schema.columns))
    births = [at for at, column in columns if column.kind == "date" and names_past(column.name)]
    return [at for at, column in columns if column.personal] or births
