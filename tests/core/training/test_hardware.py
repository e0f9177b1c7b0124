"""Defaults that depend on the host."""

import pytest
import torch
from tiny import SYMBOLS

import emergent
from emergent.training.hardware import choose_precision, read_cgroup_limits


class ThreadCounter(emergent.Channel):
    counts = set()  # noqa: RUF012

    def forward(self, signal):
        self.counts.add(torch.get_num_threads())
        return signal


def test_run_uses_one_thread_by_default_and_restores_the_callers_count():
    experiment = {key: value for key, value in SYMBOLS.items() if key != "threads"}
    torch.set_num_threads(2)
    try:
        run = emergent.run(experiment | {"channel": {"order": ["count"], "count": {"type": ThreadCounter}}})
        assert (ThreadCounter.counts, run.info["threads"], torch.get_num_threads()) == ({1}, 1, 2)
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("capability", "parameter_count", "expected"),
    [((9, 0), 400_000, "bfloat16"), ((9, 0), 10_000, "float32"), ((7, 0), 400_000, "float32")],
)
def test_large_agents_default_to_bfloat16_on_a_gpu_that_has_it(capability, parameter_count, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
    assert choose_precision("cuda", parameter_count) == expected


@pytest.mark.parametrize(
    ("line", "mount", "name"),
    [("0::/slurm/job", "", "memory.max"), ("4:memory:/slurm/job", "memory", "memory.limit_in_bytes")],
)
def test_memory_limits_of_nested_cgroups_are_read(line, mount, name, tmp_path):
    for group, limit in {"slurm/job": "max", "slurm": "4096", "": "8192", "other": "1"}.items():
        (tmp_path / mount / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / mount / group / name).write_text(f"{limit}\n")
    (tmp_path / "cgroup").write_text(f"3:cpu:/other\n{line}\n")
    assert read_cgroup_limits(tmp_path / "cgroup", tmp_path) == [4096, 8192]
