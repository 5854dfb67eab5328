"""The process that holds torch, and the way to it."""
