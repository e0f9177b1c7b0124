"""The fingerprints of a corpus, which find clips that share audio with each other or with earlier training data."""

from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import torch

from emergent import cached
from emergent_builtins.datasets.audio import spectral_fingerprints, waveform_fingerprints
from emergent_builtins.datasets.audio.files import SAMPLE_RATE
from emergent_builtins.datasets.audio.recordings import SAMPLE_DTYPE, Clip, Recordings

BLOCK_SIZE = 10 * SAMPLE_RATE
MIN_RELATIVE_HEIGHT = 2e-3
"""A fraction of a clip's highest peak. Lower peaks may be a codec's rounding errors, which are similar in all clips."""
ANCHOR_COUNT = 16
"""The number of anchors of a short clip. A long clip has one per second."""


class CorpusFingerprints:
    """The fingerprints of all clips of ``corpus``, about ten per second. They are computed once and cached on disk.

    The fingerprint at the highest peak of each segment is an anchor. A clip is represented by its anchors, which are
    searched for among all fingerprints of the other clips.

    Args:
        corpus: The recordings.
        lossy_copies: Compute a waveform fingerprint at each peak, in addition to the spectral one.

    Attributes:
        duplicate_pairs: Indices of clips whose spectral fingerprints match.
        lossy_pairs: Indices of clips whose waveform fingerprints match.
    """

    def __init__(self, corpus: Recordings, lossy_copies: bool = True) -> None:
        key = (corpus.checksum, corpus.clips, lossy_copies)
        self.lossy_copies = lossy_copies
        path = cached("audio-fingerprints", key, lambda file: _write_fingerprints(file, corpus, lossy_copies))
        with np.load(path) as arrays:
            self.spectral, self.is_spectral_anchor = arrays["spectral"], arrays["is_spectral_anchor"]
            self.spectral_offsets = arrays["spectral_offsets"]
            self.waveform, self.is_waveform_anchor = arrays["waveform"], arrays["is_waveform_anchor"]
            self.waveform_offsets = self.waveform["offset"].copy()
            self.duplicate_pairs: list[tuple[int, int]] = [(a, b) for a, b in arrays["duplicate_pairs"].tolist()]
            self.lossy_pairs: list[tuple[int, int]] = [(a, b) for a, b in arrays["lossy_pairs"].tolist()]

    def _get_spectral_rows(self, clip: Clip) -> slice:
        offsets = self.spectral_offsets
        return slice(offsets.searchsorted(clip.start), offsets.searchsorted(clip.start + clip.length))

    def _get_waveform_rows(self, clip: Clip) -> slice:
        return slice(*self.waveform_offsets.searchsorted([clip.start, clip.start + clip.length]))

    def encode_anchors(self, clips: Sequence[Clip]) -> list[str]:
        """Return the anchors of each clip, or segment of a clip, as identifiers for `Plugin.trains_on`."""
        identifiers = [
            spectral_fingerprints.encode_fingerprints(self.spectral[rows][self.is_spectral_anchor[rows]])
            for rows in map(self._get_spectral_rows, clips)
        ]
        if self.lossy_copies:
            for rows in map(self._get_waveform_rows, clips):
                anchors = self.waveform[rows][self.is_waveform_anchor[rows]]
                identifiers.append(waveform_fingerprints.encode_fingerprints(anchors))
        return identifiers

    def find_duplicates(self, clips: Sequence[Clip], identifiers: Sequence[str]) -> set[Clip]:
        """Return the ``clips`` whose spectral fingerprints match those in ``identifiers``."""
        if not clips or not identifiers:
            return set()
        by_clip = [self.spectral[self._get_spectral_rows(clip)] for clip in clips]
        clip_indices = np.repeat(np.arange(len(clips)), list(map(len, by_clip)))
        query = spectral_fingerprints.concatenate_fingerprints(by_clip)
        pairs = spectral_fingerprints.find_matches(query, spectral_fingerprints.decode_fingerprints(identifiers))
        return {clips[index] for index in np.unique(clip_indices[pairs[:, 0]])}

    def find_lossy_copies(self, clips: Sequence[Clip], identifiers: Sequence[str]) -> set[Clip]:
        """Return the ``clips`` whose waveform fingerprints match those in ``identifiers``."""
        by_clip = [self.waveform[self._get_waveform_rows(clip)] for clip in clips]
        pairs = waveform_fingerprints.match_clips(by_clip, waveform_fingerprints.decode_fingerprints(identifiers))
        return {clips[index] for index in pairs[:, 0]}


def _write_fingerprints(file: IO[bytes], corpus: Recordings, lossy_copies: bool) -> None:
    """Write the arrays of `CorpusFingerprints` to ``file``, in NumPy's npz format."""
    by_clip = [_compute_spectral_fingerprints(corpus, clip) for clip in corpus.clips]
    spectral, offsets, is_anchor = map(np.concatenate, zip(*by_clip))
    clip_indices = np.searchsorted([clip.start for clip in corpus.clips], offsets, "right") - 1
    matches = spectral_fingerprints.find_matches(spectral, spectral[is_anchor])
    duplicate_pairs = np.column_stack([clip_indices[matches[:, 0]], clip_indices[is_anchor][matches[:, 1]]])
    waveform, is_waveform_anchor = np.empty(0, waveform_fingerprints.FINGERPRINT_DTYPE), np.empty(0, bool)
    lossy_pairs = np.empty((0, 2), int)
    if lossy_copies:
        waveform_by_clip = [
            _compute_waveform_fingerprints(corpus, clip, peaks, is_clip_anchor)
            for clip, (_, peaks, is_clip_anchor) in zip(corpus.clips, by_clip)
        ]
        rows, masks = zip(*waveform_by_clip)
        anchor_rows = [clip_rows[mask] for clip_rows, mask in waveform_by_clip]
        lossy_pairs = waveform_fingerprints.match_clips(rows, anchor_rows)
        waveform, is_waveform_anchor = np.concatenate(rows), np.concatenate(masks)
    np.savez(
        file,
        spectral=spectral,
        spectral_offsets=offsets,
        is_spectral_anchor=is_anchor,
        waveform=waveform,
        is_waveform_anchor=is_waveform_anchor,
        duplicate_pairs=np.unique(duplicate_pairs[duplicate_pairs[:, 0] != duplicate_pairs[:, 1]], axis=0),
        lossy_pairs=lossy_pairs[lossy_pairs[:, 0] != lossy_pairs[:, 1]],
    )


def _read_blocks(corpus: Recordings, clip: Clip) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the corpus offset and the float32 samples of each block of ``clip``."""
    for start in range(0, clip.length, BLOCK_SIZE):
        block = clip._replace(start=clip.start + start, length=min(BLOCK_SIZE, clip.length - start))
        stored = np.empty(block.length, SAMPLE_DTYPE)
        corpus.read(block, 0, stored)
        yield block.start, torch.from_numpy(stored).float().numpy()


def _compute_waveform_fingerprints(
    corpus: Recordings, clip: Clip, peaks: np.ndarray, is_anchor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `waveform_fingerprints.compute_fingerprints` of a whole clip. All offsets are relative to the corpus."""
    blocks = []
    for start, samples in _read_blocks(corpus, clip):
        rows = slice(*peaks.searchsorted([start, start + len(samples)]))
        fingerprints, mask = waveform_fingerprints.compute_fingerprints(samples, peaks[rows] - start, is_anchor[rows])
        fingerprints["offset"] += start
        blocks.append((fingerprints, mask))
    fingerprints, mask = map(np.concatenate, zip(*blocks))
    # A clip with few peaks gives a copy few chances to match, so all of its lobes are anchors.
    is_sparse = is_anchor.sum() * (1 + waveform_fingerprints.EXTRA_LOBE_COUNT) <= ANCHOR_COUNT
    return fingerprints, mask | is_sparse


def _compute_spectral_fingerprints(corpus: Recordings, clip: Clip) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fingerprints of ``clip``, their offsets in the corpus, and a mask that is true for the anchors."""
    blocks = []
    for start, samples in _read_blocks(corpus, clip):
        offsets, heights = spectral_fingerprints.find_peaks(samples)
        blocks.append((spectral_fingerprints.compute_fingerprints(samples, offsets), start + offsets, heights))
    fingerprints, offsets, heights = map(np.concatenate, zip(*blocks))
    is_audible = heights > MIN_RELATIVE_HEIGHT * heights.max(initial=0)
    fingerprints, offsets, heights = fingerprints[is_audible], offsets[is_audible], heights[is_audible]
    segments = (offsets - clip.start) // min(clip.length // ANCHOR_COUNT + 1, SAMPLE_RATE)
    highest_first = np.argsort(-heights)
    _, first_per_segment = np.unique(segments[highest_first], return_index=True)
    is_anchor = np.zeros(len(offsets), bool)
    is_anchor[highest_first[first_per_segment]] = True
    return fingerprints, offsets, is_anchor
