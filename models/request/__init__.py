"""What is asked of a model, in no dialect."""
