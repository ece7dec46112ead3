"""What an analyst can learn of a world. Only this folder knows what a world is."""
