"""Keep requests as they pass, and list them."""
