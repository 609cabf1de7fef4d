"""What a loader keeps between passes, so that later passes decode less: seek indexes, and decoded pixels."""
