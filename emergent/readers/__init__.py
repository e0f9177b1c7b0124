"""Readers for user-supplied data files: tables, JSON, EGG outputs and run directories."""
