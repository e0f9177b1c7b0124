"""torch's precision and determinism flags are set, whatever the caller's are, and restored. It needs no GPU."""

import os
import subprocess
import sys

import pytest
import torch
from tiny import SYMBOLS, assert_same_run
from torch import backends

import emergent
from emergent.training.determinism import require_deterministic_kernels, require_full_float32

GPU = torch.device("cuda")
OPERATIONS = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
OPERATIONS += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
CALLER_SETTINGS = {
    "nothing": lambda: None,
    "legacy flag": lambda: torch.set_float32_matmul_precision("medium"),
    "legacy flag, off": lambda: setattr(backends.cudnn, "allow_tf32", False),
    "current flag, for all": lambda: setattr(backends, "fp32_precision", "tf32"),
    "current flag, for products": lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
    "current flag, for convolutions": lambda: setattr(backends.cudnn.conv, "fp32_precision", "ieee"),
}


@pytest.fixture(autouse=True)
def restore_torch_defaults():
    yield
    torch.set_deterministic_debug_mode("default")
    torch.set_float32_matmul_precision("highest")
    for backend in (backends, *OPERATIONS):
        backend.fp32_precision = "none"
    backends.cudnn.allow_tf32, backends.cudnn.benchmark = True, False


def read_flags():
    values = [backend.fp32_precision for backend in OPERATIONS]
    for read_legacy_flag in (torch.get_float32_matmul_precision, lambda: backends.cudnn.allow_tf32):
        try:
            values.append(read_legacy_flag())
        except RuntimeError:
            values.append("conflict")
    return values


@pytest.mark.parametrize("caller", CALLER_SETTINGS)
def test_full_float32_overrides_and_restores_the_callers_flags(caller):
    CALLER_SETTINGS[caller]()
    before = read_flags()
    with require_full_float32(GPU):
        *current, products, convolutions = read_flags()
        assert set(current) <= {"ieee", "none"}
        assert (products, convolutions, backends.cuda.matmul.allow_tf32) == ("highest", False, False)
    assert read_flags() == before


def test_operation_follows_its_group_after_restoration():
    backends.fp32_precision = "tf32"
    with require_full_float32(GPU):
        pass
    backends.fp32_precision = "ieee"
    assert backends.cuda.matmul.fp32_precision == "ieee"


@pytest.mark.slow
def test_environment_override_does_not_enable_tf32():
    code = """
import torch
from emergent.training.determinism import require_full_float32
assert torch.backends.cuda.matmul.allow_tf32
with require_full_float32(torch.device("cuda")):
    assert not torch.backends.cuda.matmul.allow_tf32 and torch.backends.cuda.matmul.fp32_precision == "ieee"
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}, check=True)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_run_ignores_the_callers_autocast(precision):
    overrides = {"precision": precision, "evaluation.splits": ["test"], "speaker.hidden": 64, "listener.hidden": 64}
    expected = emergent.run(SYMBOLS, overrides, out="expected")
    torch.set_float32_matmul_precision("medium")
    with torch.autocast("cpu", torch.bfloat16):
        assert_same_run(expected, emergent.run(SYMBOLS, overrides, out="autocast"))
        assert torch.is_autocast_enabled("cpu")


def run_nondeterministic_operation():
    """torch has no deterministic kernel for this on a CPU either."""
    return torch.zeros(2).put_(torch.tensor([0, 0]), torch.tensor([1.0, 2.0]))


def test_nondeterministic_operation_raises():
    backends.cudnn.benchmark = True
    with pytest.raises(emergent.PluginError, match="put_"), require_deterministic_kernels():
        assert backends.cudnn.deterministic and not backends.cudnn.benchmark
        run_nondeterministic_operation()
    assert backends.cudnn.benchmark and not torch.are_deterministic_algorithms_enabled()


def test_cublas_workspace_is_set_temporarily(monkeypatch):
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    with require_deterministic_kernels():
        assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"
    assert "CUBLAS_WORKSPACE_CONFIG" not in os.environ


def test_warn_mode_allows_nondeterministic_operations():
    with require_deterministic_kernels():
        torch.set_deterministic_debug_mode("warn")
        with require_deterministic_kernels(), pytest.warns(UserWarning, match="deterministic"):
            run_nondeterministic_operation()
    assert not torch.are_deterministic_algorithms_enabled()
