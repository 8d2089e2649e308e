"""The one timing protocol: the size of its samples, their order, and the doubts about them."""
