# Least squares on synthetic house prices. Every other column is a feature.
data:
  path: ../data/housing
  target: price
  validation: 0.2
model:
  loss: squared
cluster:
  workers: 2  # a Dask LocalCluster. Without it, the job runs on threads in one process
