"""Built-in channel stages."""
