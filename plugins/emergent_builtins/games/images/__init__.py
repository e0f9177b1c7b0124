"""Games about images."""
