"""The environment variables that a job inherits, and the platforms that can run one."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import emergent
from emergent.sweeps import api


def read_job_variable(name):
    job = emergent.Job(["sh", "-c", f"echo ${name}"], Path.cwd(), Path("job.log"), 1)
    assert job() == 0
    return job.log.read_text().strip()


def test_job_does_not_inherit_the_malloc_trim_threshold(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    assert read_job_variable("MALLOC_TRIM_THRESHOLD_") == ""


def test_job_defaults_to_the_passive_openmp_wait_policy(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    assert read_job_variable("OMP_WAIT_POLICY") == "passive"


def test_job_keeps_the_users_openmp_wait_policy(monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    assert read_job_variable("OMP_WAIT_POLICY") == "active"


def test_sweep_on_windows_is_an_error(monkeypatch):
    monkeypatch.setattr(api, "sys", SimpleNamespace(platform="win32"))
    with pytest.raises(emergent.DependencyError, match="Windows"):
        emergent.sweep("graph", "out")
    assert not Path("out").exists()
