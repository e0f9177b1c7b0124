"""A corpus of recordings. It is decoded once into the cache, and then read from disk one segment at a time."""

import hashlib
import json
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import torch

from emergent import DataError, cached
from emergent_builtins.datasets.audio.files import SAMPLE_RATE, find_files, hash_file_stats, read_blocks, require_posix

SAMPLE_DTYPE = np.dtype("<f2")

NamedBlocks = Iterable[tuple[str, Iterable[np.ndarray]]]
"""The name of each recording, with its mono samples in blocks."""


class Clip(NamedTuple):
    """A recording, or a segment of one.

    Attributes:
        name: The file's path, relative to the corpus directory.
        start: The offset of the first sample in the corpus.
        length: The number of samples.
        power: The mean square of the recording's samples.
    """

    name: str
    start: int
    length: int
    power: float


class Recordings:
    """Random access to a cache file that holds all samples, then a JSON index, then the index's size in 8 bytes.

    Args:
        key: Identifies the content in the cache.
        decode: Returns the recordings. It is called only on a cache miss.

    Attributes:
        clips: The recordings that are not silent.
        checksum: A hash of all names and samples.
        silent_names: The files that are silent, and are therefore not in ``clips``.
    """

    def __init__(self, key: object, decode: Callable[[], NamedBlocks]) -> None:
        require_posix()
        path = cached("noise", key, lambda file: _write_corpus(file, decode()))
        with path.open("rb") as file:
            file.seek(-8, os.SEEK_END)
            index_size = int.from_bytes(file.read())
            file.seek(-8 - index_size, os.SEEK_END)
            index = json.loads(file.read(index_size))
        self.clips = [Clip(*clip) for clip in index["clips"]]
        self.checksum = index["checksum"]
        self.silent_names: list[str] = index["silent"]
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def read(self, clip: Clip, relative_offset: float, out: np.ndarray) -> None:
        """Fill ``out``, of `SAMPLE_DTYPE`, from ``relative_offset`` (0 to 1) in ``clip``. The clip wraps around."""
        start, itemsize = int(relative_offset * clip.length), SAMPLE_DTYPE.itemsize
        if start + len(out) <= clip.length:
            os.preadv(self._descriptor, [out.data], (clip.start + start) * itemsize)
        else:
            tail = os.pread(self._descriptor, (clip.length - start) * itemsize, (clip.start + start) * itemsize)
            head = os.pread(self._descriptor, min(start, len(out)) * itemsize, clip.start * itemsize)
            out[:] = np.resize(np.frombuffer(tail + head, SAMPLE_DTYPE), len(out))


def _write_corpus(file: IO[bytes], recordings: NamedBlocks) -> None:
    clips, silent_names, start, checksum = [], [], 0, hashlib.sha256()
    for name, blocks in recordings:
        length, energy = 0, 0.0
        checksum.update(os.fsencode(name))
        for block in blocks:
            samples = _to_float16(block.clip(-60_000, 60_000)).tobytes()
            file.write(samples)
            checksum.update(samples)
            length, energy = length + len(block), energy + float(np.square(block, dtype=np.float64).sum())
        if energy > 1e-10 * length > 0:  # A clip below -100 dB counts as silent.
            clips.append(Clip(name, start, length, energy / length))
        else:
            silent_names.append(name)
        start += length
    index = json.dumps({"clips": clips, "silent": silent_names, "checksum": checksum.hexdigest()[:12]}).encode()
    file.write(index + len(index).to_bytes(8))


def _to_float16(samples: np.ndarray) -> np.ndarray:
    # torch converts ten times as fast as NumPy, but would round float64 twice.
    return torch.from_numpy(samples).half().numpy() if samples.dtype == np.float32 else samples.astype(SAMPLE_DTYPE)


def load_recordings(directory: Path, extensions: Sequence[str] = ()) -> Recordings:
    """Return the audio files under ``directory``, in mono at `SAMPLE_RATE`. ``extensions`` is as in `find_files`.

    Raises:
        DataError: A file cannot be decoded, or there is no file that is not silent.
    """
    if not (files := find_files(directory, extensions)):
        raise DataError(f"{directory} contains no WAV, FLAC, MP3 or other audio file. Use a directory of recordings.")

    def decode() -> NamedBlocks:
        return ((name, map(_to_mono, read_blocks(path))) for name, path in files.items())

    corpus = Recordings(hash_file_stats(files), decode)
    if not corpus.clips:
        raise DataError(f"every recording in {directory} is silent. Use a directory with audible recordings.")
    return corpus


def _to_mono(block: np.ndarray) -> np.ndarray:
    return block.mean(1) if block.shape[1] > 1 else block[:, 0]


def load_generated_noise() -> Recordings:
    """Return the synthetic noise corpus, which is the same for every run."""
    return Recordings("generated", lambda: ((name, [samples]) for name, samples in _generate_noise()))


def _generate_noise(clip_count: int = 100, seconds: int = 4) -> Iterator[tuple[str, np.ndarray]]:
    """Yield named clips of amplitude-modulated coloured noise. Every second clip adds a harmonic tone that glides."""
    random, sample_count = np.random.RandomState(0), seconds * SAMPLE_RATE
    frequencies = np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE)

    def sample_contour(knots_per_second: float) -> np.ndarray:
        knots = random.randn(2 + int(seconds * knots_per_second))
        return np.interp(np.linspace(0, len(knots) - 1, sample_count), range(len(knots)), knots)

    for index in range(clip_count):
        octaves = np.log2(frequencies + 50)
        envelope = 2 ** (-random.uniform(0, 1) * octaves + np.interp(octaves, range(5, 14), random.randn(9)))
        samples = np.fft.irfft(envelope * np.fft.rfft(random.randn(sample_count)))
        samples /= samples.std()
        if index % 2:
            phase = 2 * np.pi * np.cumsum(random.uniform(80, 600) * 2 ** (0.1 * sample_contour(3))) / SAMPLE_RATE
            samples += sum(random.uniform(0, 2) * np.sin(harmonic * phase) / harmonic for harmonic in range(1, 7))
        samples *= np.exp(random.uniform(0, 1) * sample_contour(random.uniform(1, 12)))
        yield f"generated-{index}", 0.1 * samples / samples.std()
