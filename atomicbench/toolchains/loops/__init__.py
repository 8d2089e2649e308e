"""The code around a backend's function. Each file has a twin in the other language."""
