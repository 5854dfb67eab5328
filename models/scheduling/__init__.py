"""Which turn runs when, and on which replica."""
