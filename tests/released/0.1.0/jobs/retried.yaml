data:
  path: ../data/train.parquet
  target: bought
  features:
  - single
  - double
  - colour
  - size
model:
  loss: logistic
