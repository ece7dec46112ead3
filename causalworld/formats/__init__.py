"""Writes and reads release/ and sealed/."""
