"""Enumerates, splits and samples meanings and distractors."""
