"""Offline evaluation: splits, metrics and the runner."""
