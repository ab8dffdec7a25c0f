"""Approximate borders, and their distance from the exact borders."""
