"""File formats, parsed into records and data frames. This package does not import Django."""
