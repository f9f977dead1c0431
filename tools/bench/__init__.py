"""Benchmarks. Each runs as `python -m tools.bench.NAME` and updates docs/results/."""
