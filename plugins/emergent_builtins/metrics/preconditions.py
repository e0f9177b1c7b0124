"""Preconditions that several metrics share, and the `Undefined` values that report them."""

import numpy as np

from emergent import Language, Undefined

NO_MEANINGS = Undefined("it requires meanings, but the language has only messages")
ONE_ATTRIBUTE = Undefined("it compares attributes, but the meanings have only one")
NO_SYMBOLS = Undefined("every message is empty")
ZERO_FREQUENCIES = Undefined("every meaning has a frequency of 0")

MAX_ARRAY_SIZE = 25_000_000
"""The maximum number of elements in an array that a metric allocates."""


def get_categorical_meanings(language: Language) -> np.ndarray | Undefined:
    """Return the meanings, shape (rows, attributes), or `Undefined` if there are none or an attribute is continuous."""
    if language.meanings is None:
        return NO_MEANINGS
    if continuous := [name for name in language.attributes if language.scales.get(name) == "real"]:
        return Undefined(f"it requires categorical attributes, but '{continuous[0]}' is continuous; group it into bins")
    return language.meanings
