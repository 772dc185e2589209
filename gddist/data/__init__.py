"""From Parquet files to numeric blocks, by one encoding for training and prediction."""
