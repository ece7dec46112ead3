"""Users' own NumPyro programs as worlds."""
