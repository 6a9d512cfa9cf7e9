"""Dask collections, and files that the workers of a cluster read."""
