"""A model's files, its tokenizer and what renders its prompts."""
