# Visits to a doctor in the RAND Health Insurance Experiment. First: python data/export_public.py
# The counts vary far more than a Poisson's, so the standard errors are the robust ones.
data:
  path: ../data/public/randhie.parquet
  target: mdvis
model:
  loss: poisson
  standard_errors: robust
