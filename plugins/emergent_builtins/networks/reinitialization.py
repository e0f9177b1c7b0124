"""Reinitialization of a speaker or listener, for iterated learning and for measuring teachability."""

from dataclasses import replace
from typing import Any

from emergent import Listener, Speaker, digest


def reinitialize(component: Speaker | Listener, *seed_parts: object) -> Any:
    """Return a new instance with the settings of ``component``, seeded by its seed and by ``seed_parts``."""
    seed = int(digest(component.setup.seed, *seed_parts)[:14], 16)
    return type(component)(replace(component.setup, seed=seed), **component.settings)
