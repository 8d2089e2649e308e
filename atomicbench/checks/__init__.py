"""Whether a backend is right. Every check follows from the table of operations."""
