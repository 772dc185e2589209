name: numbers
data:
  path: /srv/gddist/data/train.parquet
  target: amount
  features:
  - single
  - double
  - integer
  - flag
  - money
  - day
  - moment
  - embedding
  - dense
  - sparse
  exclude: []
  categorical: []
  hash: {}
  bins: {}
  interactions: []
  weight: weight
  offset: offset
  filter: []
  missing: impute
  validation: null
model:
  loss: squared
  intercept: true
  standardize: true
  l2: 0.0
  l1: 0.0
  standard_errors: true
optimizer:
  method: auto
  init: zeros
  seed: 0
stop:
  tolerance: 1e-10
  cost_change: null
  gradient_norm: null
  parameter_change: null
  max_iterations: 5000
  max_passes: null
  max_time: null
cluster:
  address: null
  workers: null
  threads: null
  memory: null
output: /srv/gddist/store
