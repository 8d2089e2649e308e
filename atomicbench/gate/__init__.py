"""Whether a change may go in: the account of what was judged, its rules, and `compare`."""
