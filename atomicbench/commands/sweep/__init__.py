"""The plain command: which backend is faster, whether each is right, and why they differ."""
