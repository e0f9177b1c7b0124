"""Reads a `Language` from a file, a run directory, a DataFrame or arrays."""
