"""Settings that depend on the hardware. They follow from its features, and never from timing."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import torch

from emergent.base.environment import kept_environment
from emergent.base.errors import ConfigError, DependencyError, ResourceLimitError
from emergent.runtime.torch_state import use_float32, use_global_seed
from emergent.training.determinism import require_deterministic_kernels, require_full_float32

MIN_BFLOAT16_PARAMETERS = 50_000
"""From this many parameters in an agent, bfloat16 saves more time than its casts take."""


def validate_device(name: str, require_available: bool = True) -> None:
    """Validate the ``device`` setting.

    Raises:
        ConfigError: If ``name`` is not ``cpu``, ``cuda`` or ``cuda:N``.
        DependencyError: If ``require_available`` is true and this host has no such GPU.
    """
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdigit()):
        raise ConfigError(f"device: must be cpu, cuda or cuda:N, got '{name}'", "device")
    if require_available and kind == "cuda" and int(index or 0) >= (count := torch.cuda.device_count()):
        raise DependencyError(
            f"device: '{name}' is not available, as torch finds {count} GPUs; set device=cpu", "device"
        )


def has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 instructions. Without them, bfloat16 is far slower than float32."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def choose_precision(device: str, parameter_count: int = MIN_BFLOAT16_PARAMETERS) -> str:
    """Return bfloat16 for agents of this many parameters if the device has instructions for it, or else float32."""
    if device == "cpu":
        is_supported = has_bfloat16()
    else:  # A host that only validates a sweep may have no GPU.
        index = torch.device(device).index or 0
        is_supported = index < torch.cuda.device_count() and torch.cuda.get_device_capability(index) >= (8, 0)
    return "bfloat16" if is_supported and parameter_count >= MIN_BFLOAT16_PARAMETERS else "float32"


@contextmanager
def use_precision(precision: str, device: torch.device) -> Iterator[None]:
    """Enable autocast if ``precision`` is bfloat16. On a CPU that emulates it, disable oneDNN, whose LSTM fails."""
    is_bfloat16 = precision == "bfloat16"
    is_emulated = is_bfloat16 and device.type == "cpu" and not has_bfloat16()
    with (
        torch.autocast(device.type, torch.bfloat16, enabled=is_bfloat16),
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None) if is_emulated else nullcontext(),
    ):
        yield
    torch.clear_autocast_cache()  # Inside a caller's autocast, torch would reuse this step's cast parameters.


def cores() -> int:
    """Return the number of CPU cores that this process may use."""
    return os.process_cpu_count() or 1


def get_default_thread_count() -> int:
    """Return 1. Idle OpenMP threads spin, so two runs with more threads than free cores slow each other severalfold.

    A library cannot change OpenMP's wait policy once torch is loaded, and small agents gain nothing from threads.
    """
    return 1


def get_memory_bytes(device: torch.device) -> int:
    """Return the total memory of a GPU; or of the host, limited by this process's cgroups."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    import psutil

    return min([psutil.virtual_memory().total, *read_cgroup_limits()])


def read_cgroup_limits(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """Return the memory limits, in bytes, of this process's cgroup and its ancestors, as Slurm and Docker set them.

    Args:
        membership: The file that lists the process's cgroups, in lines of ``ID:CONTROLLERS:PATH`` (cgroups(7)).
        root: The mount point of the cgroup file systems.
    """
    files = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # Version 1, or version 2.
            group = Path(path.lstrip("/"))
            files += [root / controllers / directory / name for directory in (group, *group.parents)]
    return [int(limit) for file in files if file.exists() and (limit := file.read_text().strip()).isdigit()]


@contextmanager
def explain_memory_errors() -> Iterator[None]:
    """Convert out-of-memory errors inside to `ResourceLimitError`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise ResourceLimitError(
                "there is not enough memory; lower batch_size, or make the game or agents smaller", "batch_size"
            ) from None
        raise


@contextmanager
def configure_torch(device: str = "cpu", threads: int | None = None) -> Iterator[None]:
    """Set torch's thread count, dtype, precision, seeds and determinism, and restore the caller's on exit."""
    validate_device(device)
    # glibc returns each step's freed tensors to the kernel, and the page faults then take a fifth of a step.
    # Freeing one large block raises its threshold for doing so (mallopt(3), on the dynamic mmap threshold).
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads or get_default_thread_count())
        stack.enter_context(kept_environment())
        stack.enter_context(use_float32())
        stack.enter_context(require_full_float32(torch.device(device)))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(use_global_seed(0, torch.device(device)))
        stack.enter_context(explain_memory_errors())
        if device != "cpu":
            stack.enter_context(torch.cuda.device(torch.device(device).index or 0))
            stack.enter_context(require_deterministic_kernels())
        yield
