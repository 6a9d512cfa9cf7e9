"""Timings beside the peers, and quality figures. Run with `make bench`."""
