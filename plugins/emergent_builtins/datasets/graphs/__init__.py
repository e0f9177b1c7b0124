"""Reads users' graphs, encodes their attributes as features, and finds the isomorphic ones."""
