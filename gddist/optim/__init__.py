"""Descent methods, stopping rules and diagnosis. They know an objective, and no Dask or Parquet."""

RAISABLE = ("max_iterations", "max_passes", "max_time", "patience")  # a descent that one of these ended can go on
