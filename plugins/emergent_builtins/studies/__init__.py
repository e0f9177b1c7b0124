"""The sweeps that reproduce the papers."""
