"""The benchmark: `python -m bench --help`. docs/benchmark.md gives the method."""
