# Claims per year on synthetic motor policies. coefficients.csv gives the relativities, as exp_value.
data:
  path: ../data/policies
  target: claims
  exposure: years
  bins:
    driver_age: [21, 25, 30, 40, 60]
  interactions: [[region, fuel]]
model:
  loss: poisson
  standard_errors: true
