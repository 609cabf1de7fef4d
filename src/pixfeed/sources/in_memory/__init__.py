"""Images that are arrays already: the user's own, and those of CIFAR, MNIST and NumPy files."""
