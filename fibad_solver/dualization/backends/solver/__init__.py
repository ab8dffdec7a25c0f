"""The `sat` and `cp-sat` backends."""
