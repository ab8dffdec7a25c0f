"""Algorithms that mine the positive border."""
