"""One module for each file format. `recommender.formats.registry` selects among them."""
