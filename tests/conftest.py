"""Fixtures that isolate every test: a temporary working directory and cache, a fixed seed, and offline wandb."""

import os
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from offline import wandb_offline  # noqa: F401  Some tests run every built-in hook.

with suppress(ImportError):  # Some tests import torch-geometric themselves, which works only after this.
    import emergent_builtins.networks.geometric  # noqa: F401

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def use_empty_cache(tmp_path_factory):
    """Point EMERGENT_CACHE to an empty directory, which the workers of one test session share."""
    session_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        session_directory = session_directory.parent
    os.environ["EMERGENT_CACHE"] = str(session_directory / "cache")


@pytest.fixture(autouse=True)
def use_tmp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def seed_torch():
    """A component that is created without a seed draws one from torch's global generator."""
    torch.default_generator.manual_seed(0)


@pytest.fixture
def real_data():
    """Return the directory of real recordings, or skip the test."""
    directory = Path(os.environ.get("EMERGENT_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not directory.is_dir():
        pytest.skip("no real recordings: set EMERGENT_TEST_DATA to a directory that contains air/ and noise/")
    return directory
