"""What any part may use. It knows nothing of worlds, and needs no JAX."""
