"""Steps decide; they never touch pixels. Names, arguments and distributions are torchvision's."""
