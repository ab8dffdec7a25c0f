"""Formulas, encodings, solver adapters and instance generators."""
