# At a constant rate, and with no averaging, sgd levels off on its own noise.
data:
  path: ../data/housing
  target: price
model:
  loss: squared
optimizer:
  method: sgd
  learning_rate: 0.02
  schedule: constant
  average: false
stop:
  max_passes: 60
