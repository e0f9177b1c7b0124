"""Assigns named items, such as rooms or directories, to splits."""
