"""Errors, limits, progress, workers and scheduling, shared by every feature."""
