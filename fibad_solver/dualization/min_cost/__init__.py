"""Minimum-cost transversals, and enumeration in order of cost."""
