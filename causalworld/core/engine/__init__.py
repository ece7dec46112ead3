"""Traces a world's program, checks it, compiles it and runs it."""
