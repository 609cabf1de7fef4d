"""A sample's fields besides its image: what kind each is, and how that kind follows the pixels."""
