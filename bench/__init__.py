"""The benchmark: `python -m bench --help`. docs/internals/benchmark.md gives the method."""
