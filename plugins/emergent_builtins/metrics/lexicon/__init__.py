"""Metrics of message lengths and symbol usage."""
