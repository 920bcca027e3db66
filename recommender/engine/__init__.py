"""Computes ranked lists from a corpus and a library. This package does not import Django."""

DEFAULT_LIST_LENGTH, MIN_LIST_LENGTH, MAX_LIST_LENGTH = 10, 3, 20
MIN_CITING_WORKS = 3
"""A work outside a fetched field joins the corpus if this many of the field's works cite it."""
