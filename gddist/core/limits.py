"""The largest inputs that gddist takes. Each has a row in docs/limits.md."""

JOB_BYTES = 1_000_000
JOB_DEPTH = 12
JOB_VALUES = 200_000  # after YAML aliases are expanded
LEVELS = 1_000_000
COEFFICIENTS = 5_000_000
DENSE_COLUMNS = 100_000
BINS = 10_000
CLASSES = 1_000
CANDIDATES = 100
FOLDS = 20
LANES = 4_096
EAGER_LEVELS = 1_000  # for sgd with both momentum and a penalty, which steps every level at every row
DENSE_HESSIAN = 2_500  # coefficients; also the most that get standard errors
