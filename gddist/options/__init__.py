"""The settings of a fit, with their types, defaults and rules."""
