"""A module per command. Its `run` does the work through a `Job`, and returns what there is to say."""
