"""Context managers that disable torch's reduced-precision and nondeterministic kernels, and restore the settings."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from emergent.base.environment import kept_environment
from emergent.base.errors import PluginError

NO_DETERMINISTIC_KERNEL = " does not have a deterministic implementation"


@contextmanager
def require_full_float32(device: torch.device) -> Iterator[None]:
    """Prevent float32 from being rounded to TF32 or bfloat16.

    torch has a legacy flag and a current one for this, and reading the legacy one raises if they disagree. Both are
    set, since a plugin may read either.
    """
    backends: Any = torch.backends
    operations = [backends.cuda.matmul, backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    if device.type == "cuda":
        operations += [backends.cudnn.conv, backends.cudnn.rnn]
    with ExitStack() as stack:
        for group in (backends, backends.cudnn):  # First, since an operation reports its group's value.
            _override_attribute(stack, group, "fp32_precision", "none")
        for operation in operations:
            _override_attribute(stack, operation, "fp32_precision", "ieee")
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        if device.type == "cuda":
            stack.callback(setattr, backends.cudnn, "allow_tf32", _read_legacy_tf32_flag())
            backends.cudnn.allow_tf32 = False
        for kind in {"cpu", device.type}:
            stack.callback(torch.set_autocast_enabled, kind, torch.is_autocast_enabled(kind))
            torch.set_autocast_enabled(kind, False)
        yield


def _read_legacy_tf32_flag() -> bool:
    """Read cuDNN's legacy flag while the current one is off."""
    try:
        return torch.backends.cudnn.allow_tf32
    except RuntimeError:  # The flags disagree.
        return True


@contextmanager
def require_deterministic_kernels() -> Iterator[None]:
    """Use only deterministic CUDA kernels, without which no run could be repeated or resumed exactly.

    A caller's ``warn`` mode is kept. It is not the default, since attention then uses its nondeterministic kernel.

    Raises:
        PluginError: If an operation inside has no deterministic kernel.
    """
    with kept_environment(), ExitStack() as stack:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # torch's docs ask for it, for cuDNN's RNNs.
        mode = torch.get_deterministic_debug_mode()
        stack.callback(torch.set_deterministic_debug_mode, mode)
        torch.set_deterministic_debug_mode(mode or "error")
        _override_attribute(stack, torch.utils.deterministic, "fill_uninitialized_memory", False)
        _override_attribute(stack, torch.backends.cudnn, "enabled", True)
        _override_attribute(stack, torch.backends.cudnn, "benchmark", False)
        _override_attribute(stack, torch.backends.cudnn, "deterministic", True)
        try:
            yield
        except RuntimeError as error:
            operation, is_nondeterministic, _ = str(error).partition(NO_DETERMINISTIC_KERNEL)
            if not is_nondeterministic:
                raise
            raise PluginError(
                f"device: torch has no deterministic kernel for {operation}, so this run could not be repeated; "
                "compute that part on the CPU, or give up exact repeats by calling "
                "torch.set_deterministic_debug_mode('warn') in your plugin's build()",
                "device",
            ) from None


def _override_attribute(stack: ExitStack, owner: Any, name: str, value: object) -> None:
    """Set the attribute until ``stack`` is closed."""
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
