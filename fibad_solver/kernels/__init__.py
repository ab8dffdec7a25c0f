"""Compiled code, and the only importer of numba: arrays in, arrays out."""
