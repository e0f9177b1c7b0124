"""Partitions runs into packs that are as large as their plugins, the memory and the user's settings allow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch

from emergent.builders.plan import Plan
from emergent.runs.active_run import ActiveRun
from emergent.training.dry_run import run_dry_run
from emergent.training.hardware import get_memory_bytes
from emergent.vectorization.compatibility import find_difference, find_incompatibility
from emergent.vectorization.verification import find_step_error, is_bitwise_equal

MEMORY_FRACTION = {"cpu": 0.4, "cuda": 0.6}
"""By device type: the fraction of its memory that the estimated peak of one pack may take."""
CPU_CACHE_BYTES = 2**26
"""The default limit on the working set of a pack's step on a CPU. A larger pack is no faster per run."""


class Pack(NamedTuple):
    """Runs that are trained together in one process."""

    runs: list[ActiveRun]
    exact: bool
    """Whether each run's results are bitwise identical to those of an unbatched run."""
    unpacked_reason: str = ""
    """For a single run: why it could not be packed with others."""


class MemoryFootprint(NamedTuple):
    """The estimated memory use of one run."""

    step_bytes: int
    """The size of the tensors that a training step saves for its backward pass."""
    state_bytes: int
    """The size of the parameters, buffers and optimizer state of all stages."""

    @staticmethod
    def measure(plan: Plan, precision: str) -> MemoryFootprint:
        """Measure a plan by a dry run of each stage, which raises `UserError` if the stage cannot be trained."""
        step_bytes = max(run_dry_run(stage, precision) for stage in plan.stages)
        components = (component for stage in plan.stages for component in stage.scene.components().values())
        values = (value for component in components for value in component.state_dict().values())
        return MemoryFootprint(step_bytes, sum(getattr(value, "nbytes", 0) for value in values))

    @property
    def peak_bytes(self) -> int:
        """The peak on the device, including the backward pass, a CUDA graph's pool and larger evaluation batches."""
        return 5 * self.step_bytes + 3 * self.state_bytes + 2**25

    @property
    def host_bytes(self) -> int:
        """The host memory for the run's last checkpoints and its modules."""
        return 2 * self.state_bytes + 2**21

    def get_max_pack_size(self, device: torch.device, is_pack_requested: bool) -> int:
        """Return how many such runs fit in the device's memory, or on a CPU without a requested size, in its cache."""
        if device.type == "cpu" and not is_pack_requested:
            return max(CPU_CACHE_BYTES // (2 * self.step_bytes + self.state_bytes), 1)
        return max(int(MEMORY_FRACTION[device.type] * get_memory_bytes(device)) // self.peak_bytes, 1)


def partition_into_packs(runs: Sequence[ActiveRun], is_pack_requested: bool) -> list[Pack]:
    """Partition ``runs`` into as few packs as fit the device's memory, or into single runs with the reason.

    Only the first and last run take a step here, so the cost per run is a comparison of settings and shapes.

    Args:
        runs: The runs of one job.
        is_pack_requested: Whether the sweep sets ``pack``. If not, runs on a CPU are packed only if their results
            stay bitwise identical.
    """

    def create_single_packs(reason: str) -> list[Pack]:
        return [Pack([run], True, reason) for run in runs]

    first_run = runs[0]
    for stage in first_run.plan.stages:
        if reason := find_incompatibility(stage, first_run.hooks):
            return create_single_packs(reason)
    labels = first_run.metadata.labels
    if len(runs) == 1 or any(run.metadata.labels != labels or run.info.get("extensions") for run in runs):
        return create_single_packs("")
    stage_groups = list(zip(*(run.plan.stages for run in runs)))  # For each stage, its instance in every run.
    for stages in stage_groups:
        if reason := find_difference(stages):
            return create_single_packs(reason)
    precision, device = first_run.info["precision"], torch.device(first_run.plan.settings.device)
    max_pack_size = MemoryFootprint.measure(first_run.plan, precision).get_max_pack_size(device, is_pack_requested)
    for stages in stage_groups:
        if reason := find_step_error([stages[0], stages[-1]], precision):
            return create_single_packs(reason)
    must_be_exact = device.type == "cpu" and not is_pack_requested
    pack_count = math.ceil(len(runs) / max_pack_size)
    packs, pack_size = [], math.ceil(len(runs) / pack_count)
    for start in range(0, len(runs), pack_size):
        indices = slice(start, start + pack_size)
        pack_runs = list(runs[indices])
        if must_be_exact and len(pack_runs) > 1:
            seeds = [run.seed for run in pack_runs]
            if not all(is_bitwise_equal(stages[indices], seeds, precision) for stages in stage_groups):
                return create_single_packs(
                    "a pack would round differently on this CPU; set `pack` in the sweep to accept that"
                )
        packs.append(Pack(pack_runs, must_be_exact or len(pack_runs) == 1))
    return packs
