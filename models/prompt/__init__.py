"""From a conversation to text, and from text to ids."""
