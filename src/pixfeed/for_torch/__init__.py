"""The faces that pixfeed shows to code which was written for torch's DataLoader. Only this package needs torch."""
