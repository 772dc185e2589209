"""Losses and their links."""
