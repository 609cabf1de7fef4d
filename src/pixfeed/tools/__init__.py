"""Public tools that stand on the rest: statistics, checking, packing and pictures of batches."""
