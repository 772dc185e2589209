"""Descent methods, stopping rules and diagnosis. They know an objective, and no Dask or Parquet."""
