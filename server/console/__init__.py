"""The web page at /console, and the records behind it."""
