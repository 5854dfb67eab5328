"""From a client's image to the tokens that stand for it."""
