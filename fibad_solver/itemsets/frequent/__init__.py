"""Frequent, closed and top-k itemsets."""
