"""`simulate`: how fast it is, and whether its verdicts can be trusted."""
