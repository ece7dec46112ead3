"""True effects, drivers and explanations, all measured by `do`."""
