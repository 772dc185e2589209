"""From a source's columns to numeric blocks, by one encoding for training and prediction."""
