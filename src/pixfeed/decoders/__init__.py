"""From where a sample is stored to its size and its pixels."""
