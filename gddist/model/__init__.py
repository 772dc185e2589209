"""The fitted model: prediction, metrics and its files. It needs no executor."""
