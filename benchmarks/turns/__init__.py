"""What drafts and grammars do to a GPU's time."""
