"""Tables of image paths, with their labels, boxes and masks."""
