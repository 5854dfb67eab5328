"""Calls and results as text."""
