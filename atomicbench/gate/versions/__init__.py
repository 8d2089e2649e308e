"""The two sides of --against: making each baseline, and showing that they are the two versions."""
