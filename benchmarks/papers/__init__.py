"""The two papers' tables, on our photos. Run `python -m benchmarks.papers --help`."""
