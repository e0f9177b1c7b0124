"""Metrics of how agents influence and understand each other."""
