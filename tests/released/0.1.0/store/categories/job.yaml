name: categories
data:
  path: /srv/gddist/data/train.parquet
  target: amount
  features:
  - colour
  - size
  - zone
  - user
  - double
  - share
  - integer
  exclude: []
  categorical:
  - zone
  hash:
    user: 8
  bins:
    double: 4
    share:
    - 0.3
    - 0.7
    integer:
    - 3.0
    - 6.0
  interactions: []
  weight: null
  offset: null
  positive:
  - '>'
  - 2
  filter: []
  missing: impute
  validation:
    fraction: 0.25
model:
  loss: logistic
  intercept: true
  standardize: true
  l2:
  - 0.001
  - 0.03
  - 1.0
  l1: 0.0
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
  patience: null
  max_iterations: 5000
  max_passes: null
  max_time: null
cluster:
  address: null
  workers: null
  threads: null
  memory: null
output: /srv/gddist/store
