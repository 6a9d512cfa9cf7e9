"""Files and frames as named, re-iterable blocks of rows."""
