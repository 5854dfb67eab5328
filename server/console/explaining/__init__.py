"""Say what became of a request, and why."""
