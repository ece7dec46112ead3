"""Each person's noise, and how a distribution turns it into a value."""
