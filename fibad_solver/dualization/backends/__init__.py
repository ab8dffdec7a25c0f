"""Algorithms that enumerate minimal transversals."""
