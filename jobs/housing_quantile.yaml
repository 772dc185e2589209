# The price that nine houses in ten stay under.
data:
  path: ../data/housing
  target: price
model:
  loss: quantile
  quantile: 0.9
