"""The table model: its encoding, density and scores, and the answers that it gives."""

from ellipsa.models.table.model import TableModel

__all__ = ["TableModel"]
