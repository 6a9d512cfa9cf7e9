"""`fit.table`, which lives with the rest of the table model."""

from ellipsa.table_model.fitting import table

__all__ = ["table"]
