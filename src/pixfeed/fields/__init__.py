"""Targets: what each kind of field is, how it follows the pixels, and the maps that are drawn from keypoints."""
