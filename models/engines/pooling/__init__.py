"""Ids in, vectors or logits out."""
