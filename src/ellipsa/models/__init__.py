"""Immutable objects made of distributions."""
