"""PDFs and text files in a conversation, as the text and the pictures that a model is shown."""
