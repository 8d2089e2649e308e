"""What atomic instructions add up to, for every command. Start at `mechanisms.constructs_in`."""
