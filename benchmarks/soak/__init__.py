"""Hold many streams for a long time, among clients that misbehave."""
