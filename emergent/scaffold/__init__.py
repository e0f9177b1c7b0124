"""Generates a new plugin package from templates."""
