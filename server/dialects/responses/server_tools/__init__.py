"""The items of the tools that the server runs."""
