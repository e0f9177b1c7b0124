"""Validates experiments, and tests plugins against the contracts of their interfaces."""
