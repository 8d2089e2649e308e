"""What a machine can do, so that an atomic's cost has a scale."""
