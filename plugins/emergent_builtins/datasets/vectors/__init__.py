"""Reads users' feature vectors and their labels."""
