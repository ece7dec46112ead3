"""What each site of a world is computed from, read from its traced program."""
