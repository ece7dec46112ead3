"""From a world's people to the tables of its release."""
