"""Reports settings that have no effect, after every component has been built and has marked the keys that it read."""

from collections.abc import Callable, Iterable

from emergent.base import registry
from emergent.base.errors import UnknownNameError, UnusedKeyError, UserError, suggest
from emergent.config.loader import Experiment
from emergent.config.sources import Entry

MAX_SUGGESTED_KEYS = 4


def validate_section_names(experiment: Experiment, offered_conditions: Iterable[str]) -> None:
    """Validate the names of channel stages, and mark each ``NAME = false`` as used only if ``NAME`` exists.

    Args:
        experiment: The experiment whose entries are checked.
        offered_conditions: The names of the conditions that channel stages offer.

    Raises:
        UnknownNameError: A channel stage has settings, but is in no ``channel.order``.
    """
    for key, entry in experiment.root.entries.items():
        stage = key[key.index("channel") + 1] if "channel" in key[:-2] else None
        if stage and stage not in experiment.channel_stage_names:
            hint = suggest(stage, experiment.channel_stage_names)
            raise entry.locate_error(UnknownNameError(f"'{stage}' is not in channel.order; {hint}"))
    predefined_names = {
        "metrics": registry.list_names("metric"),
        "hooks": registry.list_names("hook"),
        "conditions": offered_conditions,
    }
    for section_name in ("metrics", "hooks", "conditions", "stages", "agents"):
        known_names = {*experiment.collect_defined_names(section_name), *predefined_names.get(section_name, ())}
        for name, entry in experiment.root.get_section(section_name).get_disabled_entries().items():
            entry.used = name in known_names
            entry.unused_reason = f"there is no '{name}' to disable; {suggest(name, known_names)}"


def validate_keys_used(experiment: Experiment, build: Callable[[Experiment], object] | None = None) -> None:
    """Validate that every setting that the user wrote was used, unless a later file or override made it ineffective.

    Args:
        experiment: An experiment whose components have been built.
        build: Builds the components of an experiment. It is called on a copy without the later sources, to determine
            whether a setting was used before them. If it is None, every unused setting is an error.

    Raises:
        UnusedKeyError: A setting has no effect.
    """
    unused_entries = [entry for entry in experiment.root.entries.values() if entry.is_explicit and not entry.used]
    experiments_by_depth: dict[int, Experiment | None] = {}
    for entry in unused_entries:
        if str(entry.value) in experiment.trusted and entry in experiment.overrides:
            continue  # The override's purpose is to mark this code as trusted.
        if build and entry.depth < len(experiment.sources) - 1:
            if entry.depth not in experiments_by_depth:
                experiments_by_depth[entry.depth] = _try_build(experiment.copy_up_to(entry.depth), build)
            earlier_experiment = experiments_by_depth[entry.depth]
            if earlier_experiment is None or earlier_experiment.sources[entry.depth].entries[entry.key].used:
                continue
        raise entry.locate_error(UnusedKeyError(entry.unused_reason or _describe_unread_key(experiment, entry)))


def _try_build(experiment: Experiment, build: Callable[[Experiment], object]) -> Experiment | None:
    """Build and return ``experiment``, or return None if it is invalid without its later sources."""
    try:
        build(experiment)
    except UserError:
        return None
    return experiment


def _describe_unread_key(experiment: Experiment, entry: Entry) -> str:
    similar_keys = [
        ".".join(other.key)
        for other in experiment.root.entries.values()
        if other.used and other.key[-1] == entry.key[-1]
    ]
    hint = f"remove it, or set {', '.join(similar_keys[:MAX_SUGGESTED_KEYS])}" if similar_keys else "remove it"
    return f"this key is not read by any component of this experiment; {hint}"
