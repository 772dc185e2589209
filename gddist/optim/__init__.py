"""Descent methods, penalties and stop rules. They see the data only through an Objective."""

RAISABLE = ("max_iterations", "max_passes", "max_time", "patience")  # a descent that one of these ended can go on
