"""Reads the ``Interaction`` that EGG saves with `torch.save`, without importing EGG or running code from the file."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from emergent.base.errors import DataError
from emergent.readers.file_types import describe_file
from emergent.readers.languages.messages import CONTINUOUS_MESSAGES_ERROR


class PicklePlaceholder:
    """Replaces every class and function that a pickle references, other than tensors and plain containers."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def is_torch_file(path: Path) -> bool:
    """Return whether ``path`` is a zip archive in the format of `torch.save`."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/data.pkl") for name in archive.namelist())


def read_fields(path: Path) -> Mapping[str, Any]:
    """Return the fields of a saved ``Interaction``, or the items of a saved dict.

    Raises:
        DataError: The file cannot be loaded safely, or has no field ``message``.
    """
    import torch

    try:
        unsafe_globals = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(PicklePlaceholder, name) for name in unsafe_globals]):
            saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError, RuntimeError, ValueError, TypeError, EOFError:
        raise DataError(f"the file is corrupt, or contains objects other than tensors: {describe_file(path)}") from None
    fields = getattr(saved, "state", saved)
    if not isinstance(fields, Mapping) or "message" not in fields:
        raise DataError(
            "this PyTorch file has no field 'message', and may be a checkpoint; "
            "pass an Interaction, as EGG's InteractionSaver writes it"
        )
    return fields


def is_interaction(fields: Mapping[str, Any]) -> bool:
    """Return whether ``fields`` has a name that is specific to EGG's ``Interaction``."""
    return any(name in fields for name in ("sender_input", "receiver_input", "receiver_output", "message_length"))


def to_array(tensor: Any) -> np.ndarray:
    """Convert a tensor to a NumPy array. Floats of fewer than 32 bits become float32, since NumPy has no bfloat16."""
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()


def extract_columns(fields: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Return an ``Interaction``'s tensors that have one row per message, including those in ``aux`` and ``aux_input``.

    Raises:
        DataError: ``fields["message"]`` is not a tensor.
    """
    if not hasattr(fields["message"], "detach"):
        raise DataError(
            f"the Interaction's 'message' must be a tensor, got {type(fields['message']).__name__}; "
            "in EGG, log with LoggingStrategy(store_message=True)"
        )
    auxiliary = [fields[name] for name in ("aux", "aux_input") if isinstance(fields.get(name), Mapping)]
    merged = {name: value for mapping in [*auxiliary, fields] for name, value in mapping.items()}
    arrays = {name: to_array(value) for name, value in merged.items() if hasattr(value, "detach")}
    arrays["message"] = decode_symbols(arrays["message"])
    return {name: array for name, array in arrays.items() if array.shape[:1] == arrays["message"].shape[:1]}


def decode_symbols(messages: np.ndarray) -> np.ndarray:
    """Return the symbols of ``messages``, shape (messages, length).

    A Gumbel-Softmax sender outputs a distribution over the vocabulary for each symbol, which becomes its argmax.

    Raises:
        DataError: ``messages`` has a vector per symbol that is not a distribution.
    """
    if messages.ndim > 1 and messages.dtype.kind == "f":
        if (messages >= 0).all() and np.allclose(messages.sum(-1), 1, atol=0.02):
            messages = messages.argmax(-1)
        elif messages.ndim > 2:
            raise DataError(CONTINUOUS_MESSAGES_ERROR)
    return messages[:, None] if messages.ndim == 1 else messages


def infer_eos(columns: Mapping[str, Any]) -> int | None:
    """Return 0 if it is the end-of-sequence symbol of ``columns["message"]``, and ``None`` otherwise.

    For EGG's single-symbol and fixed-length senders, 0 is an ordinary symbol.
    """
    messages = columns["message"]
    if len(messages) == 0 or not isinstance(messages, np.ndarray):
        return 0 if all(message[-1] == 0 for message in messages) else None
    if messages.ndim != 2 or messages.shape[1] < 2 or messages.all():
        return None
    is_zero = messages == 0
    lengths = np.where(is_zero.any(1), is_zero.argmax(1) + 1, messages.shape[1])
    return 0 if is_zero[:, -1].all() or np.array_equal(lengths, columns.get("message_length", ())) else None
