"""What the report adds for heart disease."""
