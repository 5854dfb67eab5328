"""Every route."""
