"""The verbs: a table in, an answer out."""
