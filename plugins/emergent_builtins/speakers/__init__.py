"""Built-in speakers."""
