name: interactions
data:
  path: /srv/gddist/data/train.parquet
  target: claims
  features:
  - single
  - double
  - colour
  - size
  exclude: []
  categorical: []
  hash: {}
  bins: {}
  interactions:
  - - colour
    - size
  - - size
    - double
  - - single
    - double
  weight: null
  offset: null
  exposure: exposure
  filter:
  - - zone
    - '!='
    - 30
  - - share
    - <
    - 0.85
  missing: impute
  validation: null
model:
  loss: poisson
  intercept: true
  standardize: true
  l2: 0.0
  l1: 0.0
  standard_errors: robust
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
