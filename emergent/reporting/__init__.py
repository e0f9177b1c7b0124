"""Assembles report sections into an HTML page, and describes runs and plugins."""
