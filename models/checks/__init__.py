"""Check schemas before they are used, and finished calls against them."""
