"""How soon a fleet of agents is done when their contexts crowd the KV cache."""
