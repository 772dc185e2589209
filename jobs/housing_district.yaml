# Which district is a house in? Six lasso strengths share each pass, and the best on the validation rows is saved.
data:
  path: ../data/housing
  target: district
  validation: 0.25
model:
  loss: multinomial
  l1: [0, 1e-4, 1e-3, 3e-3, 1e-2, 1e-1]
