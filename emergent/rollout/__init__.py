"""Plays a batch of rounds: agents, the scene that holds them, and the moves that a game can make."""
