"""`toolwire check`: ask a live model for calls, and tell the server's faults from the model's."""
