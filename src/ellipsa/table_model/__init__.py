"""The model of a whole table: what is wrong in it, what belongs in its gaps, and what new rows look like."""
