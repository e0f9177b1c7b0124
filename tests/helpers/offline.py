"""Keeps tests from sending data to Weights & Biases, even on a host that is logged in."""

import sys

import pytest


@pytest.fixture(autouse=True)
def wandb_offline(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb-home"))
    yield
    if "wandb" in sys.modules:
        sys.modules["wandb"].teardown()
