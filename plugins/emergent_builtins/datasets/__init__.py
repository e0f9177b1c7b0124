"""Loads users' data, and partitions it into splits."""
