import pytest

from ellipsa.tables import batches
from ellipsa.tables.formats import delimited, files
from ellipsa.tables.formats.writing import table_writer
from ellipsa.tables.opening import open_rows


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a new file, and gives its path."""

    def save(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def streamed(monkeypatch):
    """Small files are read as long ones are: in many pieces, and anew on each pass."""
    monkeypatch.setattr(delimited, "_PIECE_BYTES", (500, 500))
    monkeypatch.setattr(files, "_KEPT_BYTES", 0)
    monkeypatch.setattr(batches, "_KEPT_CELLS", 0)


@pytest.fixture
def cells_of():
    """Opens a table as the commands do, and gives its cells as written, by column."""

    def cells_of(table, **request):
        return open_rows(table, mixed=True, keep_strays=True, **request).collect().cells().to_pydict()

    return cells_of


@pytest.fixture(scope="session")
def copy():
    """Writes a table's cells to another file, as a command does that changes none. Gives the writer."""

    def copy(source, target, change=lambda layout, block: block.cells(), **request):
        rows = open_rows(source, mixed=True, keep_strays=True, **request)
        with table_writer(target, layout=rows.layout) as writer:
            for cells in rows.stream(lambda block: change(rows.layout, block)):
                writer.write(cells)
        return writer

    return copy
