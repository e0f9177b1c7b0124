"""Computes language metrics for files, DataFrames and arrays."""
