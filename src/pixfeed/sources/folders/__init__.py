"""Image files that lie in folders, or that a list names."""
