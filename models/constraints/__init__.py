"""From tools and answer formats to a grammar and a final check."""
