"""Starting, watching, stopping and resuming runs."""
