"""The corpus and the libraries that the algorithms read."""
