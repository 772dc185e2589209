name: auto-l1
data:
  path: /srv/gddist/data/train.parquet
  target: grade
  features:
  - single
  - double
  - integer
  - flag
  - money
  - size
  exclude: []
  categorical: []
  hash: {}
  bins: {}
  interactions: []
  weight: null
  filter: []
  missing: impute
  validation: null
model:
  loss: multinomial
  intercept: true
  standardize: true
  l2: 0.0
  l1: 0.02
  standard_errors: false
optimizer:
  method: auto
  init: zeros
  seed: 0
stop:
  tolerance: 1e-10
  cost_change: null
  gradient_norm: null
  parameter_change: null
  max_iterations: 2
  max_passes: null
  max_time: null
cluster:
  address: null
  workers: null
  threads: null
  memory: null
output: /srv/gddist/store
