"""Immutable probability distributions, one family a file, and information measures."""
