"""Encodings of a transversal problem as a formula."""
