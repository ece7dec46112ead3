"""Many worlds at once: their cohorts and their truths as arrays, by one compiled function."""
