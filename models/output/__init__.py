"""From an engine's ids to events."""
