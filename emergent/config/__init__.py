"""Loads an experiment file and its overrides into validated settings, without importing torch."""
