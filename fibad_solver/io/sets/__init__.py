"""Readers of files of sets and of their weights."""
