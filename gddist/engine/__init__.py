"""What runs on the workers during a fit, and the objective that it serves."""
