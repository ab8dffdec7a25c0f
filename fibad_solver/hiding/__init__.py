"""Hiding sensitive itemsets and rules."""
