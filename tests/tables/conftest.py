import pytest

from ellipsa.tables import batches
from ellipsa.tables.formats import delimited, files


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
