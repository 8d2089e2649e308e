"""A `Run`, its file, and the comparison of two. Measuring and reporting meet only here."""
