"""Parsing and normalization of field values: markup, identifiers and names."""
