"""Stored responses and conversations, in SQLite or Redis."""
