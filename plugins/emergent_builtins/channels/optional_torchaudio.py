"""The lazy import of torchaudio, so that only the stages that use it fail without it."""

from importlib import metadata
from types import ModuleType

from emergent import DependencyError


def import_torchaudio() -> ModuleType:
    """Return the torchaudio module. Raise `DependencyError` if it is missing or does not match the installed torch."""
    try:
        import torchaudio
    except ModuleNotFoundError:
        raise DependencyError("this stage requires torchaudio. Run: pip install torchaudio", "type") from None
    except (ImportError, OSError, RuntimeError) as error:
        raise DependencyError(
            f"torchaudio cannot be loaded with torch {metadata.version('torch')} ({str(error)[:120]}). Reinstall it "
            "from the package index that torch came from: a CPU-only torch requires a CPU-only torchaudio.",
            "type",
        ) from None
    return torchaudio
