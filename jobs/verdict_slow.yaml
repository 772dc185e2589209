# The curve goes flat and cost_change fires, far from the minimum.
data:
  path: ../data/housing
  target: price
model:
  loss: squared
optimizer:
  method: gd
  learning_rate: 0.003
stop:
  cost_change: 0.1
