"""Which earlier prompt a request continues, and all that follows from it."""
