"""From a run folder to HTML."""
