"""Small languages for the tests of the metrics."""

import itertools

import numpy as np

import emergent
from emergent import Language

GRID = np.array(list(itertools.product(range(5), repeat=4)))


def make_noisy_code(count, seed=0):
    """Return messages (count, 4) and meanings (count, 3) of a compositional code with 30% of symbols resampled."""
    generator = np.random.default_rng(seed)
    meanings = generator.integers(4, size=(count, 3))
    is_corrupted = generator.random((count, 4)) < 0.3
    return np.where(is_corrupted, generator.integers(4, size=(count, 4)), meanings[:, [0, 2, 1, 0]]), meanings


def make_language(messages, meanings=None, **fields):
    """Return a `Language` from integers. The attributes are named a, b, c, ..., and each value by its index."""
    messages = [tuple(map(int, message)) for message in messages]
    symbols = [str(symbol) for symbol in range(max(itertools.chain([0], *messages)) + 1)]
    if meanings is None:
        return Language(messages, None, symbols, **fields)
    meanings = np.array(meanings).reshape(len(messages), -1)
    names = {name: list(map(str, range(max_value + 1))) for name, max_value in zip("abcdefgh", meanings.max(0))}
    return Language(messages, meanings, symbols, names, **fields)


def make_dialogue_language(rounds, meanings=None):
    """Return a `Language` from ``rounds``, each of which has one message per turn."""
    turns = [tuple(map(len, round_messages)) for round_messages in rounds]
    return make_language([itertools.chain(*round_messages) for round_messages in rounds], meanings, turns=turns)


def compute_metric(name, language, **settings):
    return emergent.create("metric", {"type": name, **settings}).of_language(language)
