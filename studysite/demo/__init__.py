"""A synthetic corpus and a study with simulated subjects, to try the product on."""
