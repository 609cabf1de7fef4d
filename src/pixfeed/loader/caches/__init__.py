"""What a loader keeps between passes."""
