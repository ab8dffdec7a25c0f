"""Speed and quality against the peers. `python -m benchmarks --help` lists the topics."""
