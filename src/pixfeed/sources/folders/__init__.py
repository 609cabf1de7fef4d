"""Image files that lie in folders, or that a list or a table names."""
