"""Times this library beside its alternatives. Run `python -m benchmarks --help`."""
