"""Stored responses, in SQLite or Redis."""
