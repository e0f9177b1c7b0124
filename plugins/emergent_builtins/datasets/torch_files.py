"""Loads a user's .pt file without executing any code in it."""

import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from emergent import DataError, describe_file


def load_tensors(file: Path, hint: str, safe_classes: Sequence[type] = ()) -> Any:
    """Load a file with ``weights_only=True``. The tensors of a zip-format file are memory-mapped.

    Args:
        file: A file that `torch.save` wrote.
        hint: How to write a valid file. It ends the error about a class that is not allowed.
        safe_classes: The classes that the file may contain, besides tensors and plain containers.

    Raises:
        DataError: The file is unreadable, or contains another class.
    """
    is_zip = zipfile.is_zipfile(file)
    unregistered = [cls for cls in safe_classes if cls not in torch.serialization.get_safe_globals()]
    with torch.serialization.safe_globals(list(unregistered)):
        try:
            return torch.load(file, map_location="cpu", weights_only=True, mmap=is_zip)
        except Exception as error:  # Arbitrary bytes raise exceptions of many types.
            is_rejected = is_zip and isinstance(error, pickle.UnpicklingError)
            if is_rejected and (names := torch.serialization.get_unsafe_globals_in_checkpoint(file)):
                raise DataError(
                    f"{file} contains {', '.join(sorted(names))}, and loading that could run code; {hint}"
                ) from None
            raise DataError(f"torch cannot read {file}, which may be truncated: {describe_file(file)}") from None
