"""Read a whole data set, and report on it."""
