"""The `pixfeed` command."""
