"""Morpheme induction: finds the forms of a language, and what each means."""
