"""Filling gaps and drawing rows that the table could hold."""
