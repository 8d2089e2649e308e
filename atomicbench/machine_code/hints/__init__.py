"""Hints: what could be better about a compiled atomic, and the fix in the user's own language."""
