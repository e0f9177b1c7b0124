"""Marks the config keys of metrics that would produce no result as unused, so that they fail before training."""

from collections.abc import Sequence

from emergent.base.errors import suggest
from emergent.base.plugin import Plugin
from emergent.builders.builder import Builder
from emergent.config.sources import Entry
from emergent.interfaces.metric import Metric
from emergent.rollout.scene import Scene


def mark_unused_metrics(builder: Builder, metrics: Sequence[Metric], scenes: Sequence[Scene]) -> None:
    """Mark as unused the keys of each metric that skips every evaluated split, and the data that only it reads.

    A metric's ``splits`` is also marked if it names an unknown split.

    Args:
        builder: The builder of ``metrics``.
        metrics: The plugins of the ``metrics`` section, in its order.
        scenes: The conditions that are evaluated.
    """
    config = builder.config
    split_names = {split for scene in scenes for split in scene.game.splits}
    requested_splits = config.evaluation.splits or split_names
    evaluations = [(scene, split) for scene in scenes for split in scene.game.splits if split in requested_splits]
    data_reasons: dict[Plugin, str] = {}
    for (name, section), metric in zip(config.get_plugin_sections("metrics").items(), metrics):
        reasons = [metric.skips(scene, split) for scene, split in evaluations]
        if reasons and all(reasons):
            data_reasons[metric] = f"only the metric {name} reads this data, and it produces no result: {reasons[0]}"
            name_entry = config.root.entries.get(("metrics", name))  # It exists if the metric has no settings.
            for entry in filter(None, [name_entry, *section.entries.values()]):
                _mark_unused(entry, f"the metric produces no result in this evaluation: {reasons[0]}")
        splits_entry = section.entries.get(("splits",))
        if splits_entry and (unknown := [split for split in splits_entry.value if split not in split_names]):
            _mark_unused(splits_entry, f"unknown split '{unknown[0]}'; {suggest(unknown[0], split_names)}")
    _mark_unused_data(builder, data_reasons)


def _mark_unused_data(builder: Builder, reasons: dict[Plugin, str]) -> None:
    """Mark the data that only the metrics in ``reasons`` read, and remove it from the run's provenance."""
    used_names = {name for plugin in builder.plugins if plugin not in reasons for name in plugin.setup.asked}
    for metric, reason in reasons.items():
        for data_name in metric.setup.asked - used_names:
            entry = builder.config.root.entries.get(("data", data_name))
            if entry and entry.is_explicit and entry.value:
                _mark_unused(entry, reason)
                for label in metric.provenance:
                    builder.provenance.pop(label, None)


def _mark_unused(entry: Entry, reason: str) -> None:
    """Mark a key that the user wrote. A preset's key stays in the saved experiment, for later evaluations."""
    if entry.is_explicit:
        entry.used, entry.unused_reason = False, reason
