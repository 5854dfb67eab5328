"""Tools and the running of their calls. Nothing here knows the loop or a model."""
