"""Combiners, which merge the messages that a member of a team hears in one step."""
