# Gradient descent finds its own learning rate.
data:
  path: ../data/housing
  target: price
  validation: 0.2
model:
  loss: squared
optimizer:
  method: gd
