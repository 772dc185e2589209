name: sgd
data:
  path: /srv/gddist/data/train.parquet
  target: amount
  features:
  - single
  - double
  - colour
  exclude: []
  categorical: []
  hash: {}
  bins: {}
  interactions: []
  weight: null
  offset: null
  filter: []
  missing: impute
  validation: null
model:
  loss: squared
  intercept: true
  standardize: true
  l2: 0.0
  l1: 0.0
  standard_errors: false
optimizer:
  method: sgd
  learning_rate: auto
  schedule: inverse_sqrt
  momentum: 0.0
  batch_size: 1
  shuffle: true
  average: true
  lanes: auto
  init: zeros
  seed: 0
stop:
  tolerance: 0.001
  cost_change: null
  gradient_norm: null
  parameter_change: null
  max_iterations: 3
  max_passes: null
  max_time: null
cluster:
  address: null
  workers: null
  threads: null
  memory: null
output: /srv/gddist/store
