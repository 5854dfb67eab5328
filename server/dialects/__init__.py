"""A folder for each HTTP dialect, and what they share."""
