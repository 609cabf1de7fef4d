"""Batches that each hold one group of samples, as `group_by` and `AspectBuckets` ask for.

`grouper` decides the groups, `schedule` cuts one pass into batches, and `order` gives a rank its share of those.
"""
