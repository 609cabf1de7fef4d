"""Back ends run plans, on the CPU or on a GPU. They know operations, and no step."""
