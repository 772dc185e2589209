"""The kinds of term that a model is made of, a file for each."""
