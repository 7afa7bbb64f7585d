"""What the benchmark scripts share, and the parts of `speed.py`."""
