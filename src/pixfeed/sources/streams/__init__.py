"""Shards that are read from front to back. Start at `stream`; `loader.streams` decides the order."""
