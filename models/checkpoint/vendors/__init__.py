"""Renderers for models whose prompts are not Jinja. Each gives text, as a template does."""
