"""The job file: reading it, and opening the data that it names."""
