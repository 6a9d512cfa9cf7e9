"""Rules that people read and edit: the file, its conditions, and the cells that break them."""
