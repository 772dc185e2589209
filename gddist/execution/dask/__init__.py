"""The only code that imports Dask."""
