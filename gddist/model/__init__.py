"""Losses, compiled kernels, the objective and the fitted model."""
