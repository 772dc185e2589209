"""Where work runs: threads in this process, or Dask workers."""
