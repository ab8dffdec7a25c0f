"""Borders, frequent itemsets, association rules, contrast patterns and recommendation."""
