"""What a model and its traps declare, and the plan that planting them leaves."""
