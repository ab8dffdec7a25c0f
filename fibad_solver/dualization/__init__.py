"""Minimal transversals: the public functions, the driver and the backends."""
