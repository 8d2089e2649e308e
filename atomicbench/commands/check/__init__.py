"""`check`: whether each backend is right, on real threads or on the model of a GPU."""
