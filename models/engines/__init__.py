"""Ids in, ids out: a folder for each engine."""
