"""Finding and decoding the audio files in a directory."""

import glob
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr

from emergent import DataError, DependencyError, digest

SAMPLE_RATE = 16_000
"""The sample rate of all audio in the channel, in Hz, as in the acoustic paper."""
BLOCK_SIZE = 2**18
"""The number of samples that are read from a file at a time."""
SUPPORTED_EXTENSIONS = (
    *("wav", "wave", "bwf", "w64", "rf64", "flac", "ogg", "oga", "opus", "mp3", "mp2", "aif", "aiff", "aifc", "caf"),
    *("au", "snd", "sph", "nist", "voc", "sf", "ircam", "avr", "htk", "iff", "svx", "8svx", "paf", "pvf", "sds", "wve"),
)
"""Audio formats that soundfile reads."""
UNSUPPORTED_EXTENSIONS = (
    *("m4a", "m4b", "mp4", "aac", "wma", "webm", "mka", "amr", "3gp", "ac3", "ape", "wv", "pcm", "raw", "sofa"),
)
"""Audio formats that soundfile does not read."""


def require_posix() -> None:
    """Raise `DependencyError` on Windows. Voices use `os.fork`, and recordings are read with `os.preadv`."""
    if sys.platform == "win32":
        raise DependencyError("speech and noise require Linux or macOS. On Windows, run emergent under WSL.", "type")


def get_extension(name: str) -> str:
    """Return the extension of a file name, in lower case and without the dot."""
    # Constructing a Path for each of thousands of files is slow.
    return os.path.splitext(name)[1].lower().removeprefix(".")  # noqa: PTH122


def find_files(
    directory: Path, extensions: Sequence[str] = (), extra_extensions: Sequence[str] = ()
) -> dict[str, Path]:
    """Return the audio files under ``directory``, sorted and keyed by relative path.

    Hidden files, such as macOS's ``._*``, are skipped. Links to directories are followed.

    Args:
        directory: A directory, or a single file.
        extensions: The extensions to include. The default is `SUPPORTED_EXTENSIONS`.
        extra_extensions: Extensions to include in either case.

    Raises:
        DataError: An included file is a broken link, or ``extensions`` is empty and a file has an unsupported format.
    """
    if directory.is_file():
        paths = {directory.name: directory}
    else:  # Unlike Path.rglob, glob follows links to directories, and skips hidden names.
        paths = {name: directory / name for name in glob.iglob("**", root_dir=directory, recursive=True)}  # noqa: PTH207
    non_files = {name for name, path in paths.items() if not path.is_file()}
    files = {name: paths[name] for name in sorted(paths) if name not in non_files or not paths[name].is_dir()}
    unsupported_extensions = set(UNSUPPORTED_EXTENSIONS).difference(extra_extensions)
    unsupported = [path for name, path in files.items() if get_extension(name) in unsupported_extensions]
    if unsupported and not extensions:
        raise DataError(
            f"{len(unsupported)} of the audio files cannot be decoded, such as {unsupported[0]}. Convert them to WAV "
            "or FLAC, or set extensions to the formats to read.",
            "extensions",
        )
    included = {suffix.lower().lstrip("*.") for suffix in (*(extensions or SUPPORTED_EXTENSIONS), *extra_extensions)}
    files = {name: path for name, path in files.items() if get_extension(name) in included}
    if broken_links := [path for name, path in files.items() if name in non_files]:
        raise DataError(f"{broken_links[0]} is a broken link. Fix or remove it.")
    return files


def hash_file_stats(files: dict[str, Path]) -> str:
    """Return a hash of the relative paths, inodes, sizes and timestamps of ``files``, without reading them."""
    stats = [(name, path.stat()) for name, path in files.items()]
    return digest([(name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats])


def read_blocks(path: Path) -> Iterator[np.ndarray]:
    """Yield an audio file in float32 blocks (samples, channels) at `SAMPLE_RATE`, using constant memory.

    Raises:
        DataError: The file cannot be decoded, or has a sample that is not finite.
    """
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            stream = soxr.ResampleStream(file.samplerate, SAMPLE_RATE, file.channels)
            is_last = False
            while not is_last:
                block = _read_samples(file, BLOCK_SIZE)
                is_last = len(block) < BLOCK_SIZE
                if not np.isfinite(block).all():
                    raise DataError(f"{path} contains NaN or infinite samples. Replace or remove it.")
                yield stream.resample_chunk(block, last=is_last)
    except soundfile.LibsndfileError as error:
        raise DataError(f"cannot read {path} ({error.error_string}). Replace or remove it.") from None


def _read_samples(file: soundfile.SoundFile, count: int) -> np.ndarray:
    if file.subtype == "PCM_16":  # Gives the same values as reading float32, in half the time.
        return file.read(count, dtype="int16", always_2d=True) * np.float32(2**-15)
    return file.read(count, dtype="float32", always_2d=True)


def resample(samples: np.ndarray, rate: float) -> np.ndarray:
    """Convert ``samples`` from ``rate``, in Hz, to `SAMPLE_RATE`."""
    return samples if rate == SAMPLE_RATE or not len(samples) else soxr.resample(samples, rate, SAMPLE_RATE)
