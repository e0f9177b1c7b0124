"""Reads users' images, finds their duplicates, and caches them as small squares."""
