"""Timings of agnz beside its peers. `python -m benchmarks --help` lists them."""
