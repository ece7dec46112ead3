"""What data say of an effect that may not be identified."""
