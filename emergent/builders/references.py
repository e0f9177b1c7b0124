"""Validates the names that an experiment refers to, which are known only once everything is built."""

from collections.abc import Iterable

from emergent.base.errors import UnknownNameError, suggest
from emergent.builders.conditions import ConditionBuilder
from emergent.config.unused_keys import validate_section_names
from emergent.rollout.scene import Scene


def validate_references(condition_builder: ConditionBuilder, scenes: Iterable[tuple[str, Scene]]) -> None:
    """Validate the names of conditions, splits and channel stages, and mark the ``data`` keys that were read as used.

    Args:
        condition_builder: The builder of ``scenes``.
        scenes: Each condition's name and scene. A name may occur once per training stage.

    Raises:
        UnknownNameError: If ``evaluation`` or ``channel`` names something that does not exist.
    """
    config, setup = condition_builder.builder.config, condition_builder.builder.setup
    condition_names: set[str] = set()
    split_names: set[str] = set()
    for name, scene in scenes:
        condition_names.add(name)
        split_names.update(scene.game.splits)
    with config.root.get_section("evaluation").add_error_context():
        _validate_names("condition", config.evaluation.conditions or (), condition_names)
        _validate_names("split", config.evaluation.splits or (), split_names)
    for (name, *_), entry in config.root.get_section("data").entries.items():
        entry.used = name in setup.asked or entry.value == ""
        hint = suggest(name, setup.asked - set(setup.paths))
        if not hint.startswith("did you mean"):
            hint = "use a game or a channel stage that does, or remove this key"
        entry.unused_reason = f"no component reads this data; {hint}"
    validate_section_names(config.experiment, condition_builder.offered_names)


def _validate_names(noun: str, names: Iterable[str], valid_names: set[str]) -> None:
    if unknown_names := set(names) - valid_names:
        name = min(unknown_names)
        raise UnknownNameError(f"unknown {noun} '{name}'; {suggest(name, valid_names)}", f"{noun}s")
