"""Fits a model to a source. It touches no run store."""
