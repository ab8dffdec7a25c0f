"""Adapters for PySAT, OR-Tools and external DIMACS solvers."""
