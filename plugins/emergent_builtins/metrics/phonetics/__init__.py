"""Metrics of speech sounds and their confusions."""
