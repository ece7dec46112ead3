"""The frontier tier: a proteome like a real one, in which only causal reasoning finds the drivers."""
