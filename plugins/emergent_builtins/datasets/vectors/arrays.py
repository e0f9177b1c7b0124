"""Opens the arrays in a .npy, .npz, .pt or safetensors file, memory-mapped where the format allows it.

Each reader returns the arrays by name, and raises `DataError` if the file is unreadable. An unnamed array has the
name "".
"""

import struct
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from torch import Tensor

from emergent import DataError, describe_file
from emergent_builtins.datasets.torch_files import load_tensors

Array = np.ndarray | Tensor
"""Tensors are not converted, because NumPy has no bfloat16."""


def read_npy(file: Path) -> dict[str, Array]:
    """Memory-map the array in a .npy file."""
    try:
        return {"": np.lib.format.open_memmap(file, "r")}
    except (ValueError, OSError, EOFError) as error:
        raise _make_read_error(file, error) from None


def read_npz(file: Path) -> dict[str, Array]:
    """Open the arrays in an .npz file."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            return {member.filename.removesuffix(".npy"): _open_member(file, archive, member) for member in members}
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise _make_read_error(file, error) from None


def _open_member(file: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """Memory-map an uncompressed member, which is a plain .npy file inside the archive. `numpy.load` cannot."""
    with archive.open(member) as stream:
        if member.compress_type != zipfile.ZIP_STORED or np.lib.format.read_magic(stream) != (1, 0):
            stream.seek(0)
            return np.lib.format.read_array(stream)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
        if len(shape) < 2 or dtype.hasobject or 0 in shape:
            stream.seek(0)
            return np.lib.format.read_array(stream)
        npy_header_size = stream.tell()
        while stream.read(2**20):  # zipfile verifies the CRC at the end of the member.
            pass
    # The zip local file header has 30 bytes, whose last four are the lengths of the two fields that follow it.
    field_lengths = struct.unpack("<HH", np.fromfile(file, np.uint8, 4, offset=member.header_offset + 26).tobytes())
    offset = member.header_offset + 30 + sum(field_lengths) + npy_header_size
    return np.memmap(file, dtype, "r", offset, shape, "F" if fortran_order else "C")


def read_torch(file: Path) -> dict[str, Array]:
    """Load the tensors and label lists in a .pt file. A list of vectors of one shape is stacked."""
    content = load_tensors(file, "save a tensor, or a dict of tensors and lists")
    if isinstance(content, list | tuple) and content and all(_is_vector_like(item, content[0]) for item in content):
        return {"": np.stack([item.detach().double().numpy() for item in content])}
    return _flatten_containers(content, "")


def _is_vector_like(item: Any, reference: Any) -> bool:
    return isinstance(item, Tensor) and item.shape == reference.shape and item.numel() == item.shape[-1:].numel()


def _flatten_containers(content: Any, name: str) -> dict[str, Array]:
    """Return the tensors and label lists in nested containers, by dotted names such as train.x."""
    if isinstance(content, Tensor):
        return {name: content.detach().to_dense()}
    if isinstance(content, list | tuple) and all(isinstance(item, str | int | float) for item in content):
        return {name: np.array(content)}
    if not isinstance(content, dict | list | tuple):
        return {}
    arrays: dict[str, Array] = {}
    for key, item in content.items() if isinstance(content, dict) else enumerate(content):
        arrays |= _flatten_containers(item, f"{name}.{key}" if name else str(key))
    return arrays


def read_safetensors(file: Path) -> dict[str, Array]:
    """Load the tensors in a safetensors file."""
    try:
        with safe_open(file, "pt") as tensors:
            return {name: tensors.get_tensor(name) for name in tensors.offset_keys()}
    except SafetensorError as error:
        raise _make_read_error(file, error) from None


def _make_read_error(file: Path, error: Exception) -> DataError:
    if "object" in str(error).lower():
        hint = "save numbers as floats, and labels with .astype(str)"
        return DataError(f"{file} contains Python objects, not an array of numbers or text; {hint}")
    return DataError(f"{file} is truncated, corrupt, or not a {file.suffix} file ({error}): {describe_file(file)}")
