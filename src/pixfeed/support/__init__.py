"""Plumbing that knows nothing of images: argument checks, columns, tensors and threads."""
