"""The ways in which cells go wrong. The shares are rough, and a table's own errors soon outweigh them."""

from ellipsa.table_model.cells.slips import dates, digits, misplaced, placeholders, scales, spelling

SLIPS = (
    *spelling.SLIPS,
    *scales.SLIPS,
    *digits.SLIPS,
    *placeholders.SLIPS,
    *dates.SLIPS,
    *misplaced.SLIPS,
)
