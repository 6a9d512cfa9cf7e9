"""Files and frames as named, re-iterable blocks of rows.

Start at `opening.open_rows`, which gives `rows.Rows`. A path goes through `formats`, a frame through `frames`, and both
then through `columns` to `batches`. An array of numbers goes straight to `memory`, and a Dask collection to `remote`.
"""
