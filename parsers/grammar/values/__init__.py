"""Rules for the values that fit a schema."""
