"""Timing whole ways to scatter values into an array, by the sweep's protocol."""
