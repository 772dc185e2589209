"""Times gddist against its peers: python -m benchmarks --help."""
