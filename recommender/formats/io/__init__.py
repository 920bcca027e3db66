"""Containers that the formats share: files, archives, tables, JSON and tagged lines."""
