"""What a JSON Schema says, and whether a value fits it."""
