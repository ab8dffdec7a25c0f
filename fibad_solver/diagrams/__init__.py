"""Zero-suppressed decision diagrams (ZDDs): construction, operations and variable ordering."""
