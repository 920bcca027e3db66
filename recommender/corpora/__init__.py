"""Corpora in the database: imported, stored, searched, matched against and exported."""
