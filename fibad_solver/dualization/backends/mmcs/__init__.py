"""The `mmcs` backend."""
