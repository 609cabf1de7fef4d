"""The loader: order, jobs, prefetching and batches."""
