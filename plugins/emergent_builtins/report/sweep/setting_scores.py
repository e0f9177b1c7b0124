"""Computes each setting's score tables once for all sections of a sweep's page, since baselines rebuild a run."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from emergent import Run, Sweep
from emergent_builtins.report.baselines import Baselines
from emergent_builtins.report.result_table import Row
from emergent_builtins.report.scores import make_footnotes, make_score_tables
from emergent_builtins.report.sweep.seed_means import SeedMeans

TRAINING_KEYS = ("seed", "steps", "step_scale", "batch_size", "validate_every", "optimizer")
"""The settings of a run, a stage or an agent on which no baseline depends."""


@dataclass(frozen=True)
class SettingScores:
    """The accuracy and exact-match tables of one setting."""

    tables: dict[str, list[Row]]
    footnotes: list[str]
    split_definition: str
    definitions: tuple[str, ...]
    """The sentences that define accuracy and each baseline."""


_SCORES: WeakKeyDictionary[Sweep, dict[tuple[str, ...], SettingScores]] = WeakKeyDictionary()


def compute_scores(sweep: Sweep, settings: list[SeedMeans]) -> list[SettingScores]:
    """Return the scores of each of the ``settings`` of ``sweep``. They are cached for the lifetime of ``sweep``."""
    scores = _SCORES.setdefault(sweep, {})
    groups: dict[str, list[SeedMeans]] = {}
    for means in settings:
        if means.labels not in scores:
            groups.setdefault(_make_baseline_key(means.first_run), []).append(means)
    for group in groups.values():
        # A separate Run is opened, so that its rebuilt game and agents are freed after this iteration.
        baselines = Baselines(sweep.cell(group[0].first_run.path.name))
        definitions = (baselines.describe_accuracy(), *baselines.describe_baselines().values())
        for means in group:
            tables = make_score_tables(means, baselines)
            footnotes = make_footnotes(tables, baselines)
            scores[means.labels] = SettingScores(tables, footnotes, baselines.describe_splits(), definitions)
    return [scores[means.labels] for means in settings]


def _make_baseline_key(run: Run) -> str:
    """Return text that is equal for runs with the same baselines."""
    return repr((_exclude_training_keys(run.info["experiment"]), run.info["provenance"]))


def _exclude_training_keys(config: dict[str, Any]) -> dict[str, Any]:
    remaining = {key: value for key, value in config.items() if key not in TRAINING_KEYS}
    for key in remaining.keys() & {"stages", "agents"}:
        remaining[key] = {
            name: _exclude_training_keys(section) if isinstance(section, dict) else section
            for name, section in remaining[key].items()
        }
    return remaining
