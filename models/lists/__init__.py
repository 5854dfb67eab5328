"""Several models in one server: whether they go together, and keeping their engines running."""
