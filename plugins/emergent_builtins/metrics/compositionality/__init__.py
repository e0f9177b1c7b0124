"""Metrics of how the structure of messages mirrors that of meanings."""
