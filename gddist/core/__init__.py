"""What every other package may use: errors, notices, limits, paths, array types and compiling."""
