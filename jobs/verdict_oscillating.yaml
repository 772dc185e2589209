# The logistic loss has bounded slopes, so too large a rate swings instead of diverging.
data:
  path: ../data/housing
  target: price
  positive: [">", 350]
model:
  loss: logistic
optimizer:
  method: gd
  learning_rate: 40
stop:
  max_iterations: 80
