"""Writes the file from which a job process builds its cells, and reads it in that process.

The file holds the validated experiments as data, so a job reads no experiment file. Plugins and data files cannot be
copied into it, so it holds their provenance instead, and a job fails if that has changed.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from emergent.base import registry
from emergent.base.atomic_io import atomic, digest
from emergent.base.config import AnyDict
from emergent.base.errors import RunMismatchError
from emergent.config.loader import Experiment
from emergent.runs.preparation import PreparedRun
from emergent.sweeps.cells import Cell


def build_experiment(base_experiment: AnyDict, overrides: AnyDict, seed: int) -> Experiment:
    """Return a cell's experiment. ``base_experiment`` is a result of `Experiment.serialize`."""
    return Experiment.deserialize(base_experiment).override(overrides).override({"seed": seed})


@dataclass(frozen=True)
class ValidationRecord:
    """The result of validating a group of cells that differ only in their seed."""

    base_experiment: AnyDict
    """The serialized experiment, without the cells' overrides."""
    inputs: dict[str, str]
    """The result of `describe_inputs`."""
    plugins: frozenset[tuple[str, str]]
    """The kind and name of each plugin that has an entry point. A worker imports these once for all of its jobs."""

    @classmethod
    def from_prepared(cls, base_experiment: AnyDict, prepared: PreparedRun) -> Self:
        """Create the record from ``prepared``, the built run of one of the cells."""
        plugins = (plugin for parent in prepared.plan.builder.plugins for plugin in parent.family())
        names = {(plugin.interface or "metric", plugin.type_name) for plugin in plugins}
        registered = frozenset((kind, name) for kind, name in names if name in registry.list_names(kind))
        return cls(base_experiment, describe_inputs(prepared), registered)


def describe_inputs(prepared: PreparedRun) -> dict[str, str]:
    """Return a description of each input of a run other than its seed: code, data and resolved settings."""
    settings = {key: value for key, value in prepared.info["experiment"].items() if key != "seed"}
    return prepared.info["provenance"] | {
        "emergent's source hash": prepared.info["versions"]["source"],
        "the hash of the resolved settings": digest(json.dumps(settings, sort_keys=True)),
    }


def verify_inputs(prepared: PreparedRun, expected: Mapping[str, str]) -> None:
    """Raise `RunMismatchError` if `describe_inputs` differs from ``expected``, its result during validation."""
    actual = describe_inputs(prepared)
    for name in {**expected, **actual}:
        if expected.get(name) != actual.get(name):
            raise RunMismatchError(
                f"{name} changed after the sweep was validated, from {expected.get(name)!r} to {actual.get(name)!r}. "
                "Undo the change and repeat the command, or run the sweep in a new directory with --out."
            )


def write_job_file(
    path: Path, cells: Sequence[Cell], records: Mapping[Cell, ValidationRecord], options: Mapping[str, object]
) -> None:
    """Write the JSON file of a job that runs ``cells``. ``options`` are the entries that all jobs share."""
    job = {
        **options,
        "plugins": sorted(frozenset().union(*(records[cell].plugins for cell in cells))),
        "experiments": {cell.experiment: records[cell].base_experiment for cell in cells},
        "cells": [
            {
                "name": cell.name,
                "experiment": cell.experiment,
                "overrides": cell.overrides,
                "seed": cell.seed,
                "inputs": records[cell].inputs,
            }
            for cell in cells
        ],
    }
    with atomic(path) as file:
        file.write(json.dumps(job, ensure_ascii=False))
