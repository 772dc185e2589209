# A rate just past the largest stable one. The run stops early, and the report names a rate that works.
data:
  path: ../data/housing
  target: price
model:
  loss: squared
optimizer:
  method: gd
  learning_rate: 1.2
