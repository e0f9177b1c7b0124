"""Restores environment variables that a library changes, as torch does when torch-geometric is imported."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def kept_environment() -> Iterator[None]:
    """Restore `os.environ` to its current content when the block exits."""
    original = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original.items() - os.environ.items())
