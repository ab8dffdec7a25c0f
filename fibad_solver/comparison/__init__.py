"""Comparisons of backends, approximation methods and thresholds."""
