"""What a template can do, and which tool language it writes."""
