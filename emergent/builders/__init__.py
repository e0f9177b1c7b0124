"""Builds and validates the components of a run from its config: games, agents, channels, optimizers and conditions."""
