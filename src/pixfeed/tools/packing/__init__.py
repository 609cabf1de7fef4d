"""Write packs."""
