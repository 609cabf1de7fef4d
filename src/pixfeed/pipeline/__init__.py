"""Steps on one sample at a time, without a loader."""
