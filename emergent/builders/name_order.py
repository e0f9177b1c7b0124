"""Validates that the attributes, values and symbols of a trained agent keep the indices that its weights address."""

from collections.abc import Sequence

from emergent.base.errors import IncompatibleComponentsError
from emergent.builders.history import History
from emergent.interfaces.component import Component
from emergent.interfaces.game import Game
from emergent.rollout.agent import Agent


def validate_attribute_order(agent: Agent, history: History, game: Game, key: str, alternative: str) -> None:
    """Raise `IncompatibleComponentsError` if an attribute or value of the last game in ``history`` has moved.

    New names are valid. ``key`` is the error's key, and ``alternative`` is a second fix for its message.
    """
    trained = (history.games[-1].get("attributes") if history.games else None) or {}
    current = {name: list(map(str, values)) for name, values in game.attributes.items()}
    role = game.roles.get(agent.role)
    uses_indices = role and any(spec and spec.kind == "attributes" for spec in (role.sees, role.answers))
    if not uses_indices or sorted(map(len, trained.values())) != sorted(map(len, current.values())):
        return
    comparisons = [("attribute", list(trained), list(current))]
    comparisons += [(f"'{name}' value", old, new) for (name, new), old in zip(current.items(), trained.values())]
    for label, old, new in comparisons:
        if change := _describe_moved_name(old, new):
            raise IncompatibleComponentsError(
                f"{key}: agent '{agent.name}' was trained with the {label} {change}; keep the names and order of "
                f"training (a table's game.columns sets the column order, and its values are sorted), or {alternative}",
                key,
            )


def validate_symbol_order(name: str, previous: Component, component: Component) -> None:
    """Raise `IncompatibleComponentsError` if a symbol has another index in ``component`` than in ``previous``."""
    for spec_name in ("input", "output"):
        old, new = getattr(previous, spec_name, None), getattr(component, spec_name, None)
        if old and new and old.kind == "symbols" and (change := _describe_moved_name(old.labels, new.labels)):
            raise IncompatibleComponentsError(
                f"speaker.vocabulary: {name} continues from a stage with the symbol {change}; keep the order of "
                "speaker.vocabulary, or set reset = true for the agents in the later stage",
                "speaker.vocabulary",
            )


def _describe_moved_name(trained: Sequence[str], current: Sequence[str]) -> str | None:
    """Describe the first name that has different indices in ``trained`` and ``current``, or return None."""
    indices = {name: index for index, name in enumerate(current)}
    for index, name in enumerate(trained):
        if name in indices and (index >= len(current) or current[index] != name):
            return f"'{name}' at index {index}, but it now has index {indices[name]}"
    return None
