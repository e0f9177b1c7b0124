"""Checks that the output files of a finished run are intact. This module does not import torch."""

import hashlib

from emergent.base.config import AnyDict
from emergent.base.errors import RunDirectoryError
from emergent.migrations.run_directories import has_intact_legacy_outputs, has_output_checksums
from emergent.runs.directory import OutputDirectory

OUTPUT_FILES = ("results.csv", "details.json", "log.csv", "lexicon.csv", "corpus.jsonl")


def describe_outputs(directory: OutputDirectory) -> AnyDict:
    """Return the size in bytes and checksum of each output, by file name. ``run.json`` stores it as ``outputs``."""
    names = [*OUTPUT_FILES, *(f"lexicons/{path.name}" for path in sorted(directory.path.glob("lexicons/*.csv")))]
    contents = {name: (directory.path / name).read_bytes() for name in names}
    return {
        name: {"size": len(content), "checksum": hashlib.sha256(content).hexdigest()[:12]}
        for name, content in contents.items()
    }


def has_intact_outputs(directory: OutputDirectory) -> bool:
    """Return whether the run has written all its outputs and then ``run.json``, and no output has changed since."""
    if not all((directory.path / name).is_file() for name in ("run.json", *OUTPUT_FILES)):
        return False
    info = directory.read_info()
    if not has_output_checksums(info):
        return has_intact_legacy_outputs(directory.path, info, OUTPUT_FILES)
    return info.get("outputs") == describe_outputs(directory)


def validate_file_size(directory: OutputDirectory, name: str) -> None:
    """Raise `RunDirectoryError` if the existing file ``name`` is empty, or is smaller than ``run.json`` records."""
    outputs = directory.read_info().get("outputs", {}) if (directory.path / "run.json").is_file() else {}
    size = (directory.path / name).stat().st_size
    if size < outputs.get(name, {}).get("size", 1):
        raise RunDirectoryError(
            f"{directory.path / name} is truncated, at {size} bytes; repeat its command to write it again"
        )
