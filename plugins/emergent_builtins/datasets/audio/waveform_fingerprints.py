"""Audio fingerprints that survive low-bitrate codecs, taken at the same peaks as the spectral ones.

Opus at 13 kbit/s flips a third of the spectral bits, but its output still correlates with the original waveform at
0.8 or more. So each bit here is the sign of a random projection of the waveform around a peak (SimHash): two
fingerprints of waveforms with correlation r differ in a fraction arccos(r) / pi of their bits.
"""

import base64
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emergent_builtins.datasets.audio.spectral_fingerprints import PEAK_BAND, PEAK_RADIUS, filter_band, find_matches

BYTE_COUNT = 32
FINGERPRINT_DTYPE = np.dtype([("offset", "<i8"), ("bits", "u1", BYTE_COUNT)])
"""`offset` is the index of the peak's sample in its corpus."""
BYTE_ORDERS = [np.arange(BYTE_COUNT) * stride % BYTE_COUNT for stride in (1, 3, 5)]
"""The index compares fingerprints that agree in two adjacent bytes. Each permutation gives it other pairs of bytes."""
TEXT_PREFIX = "waveform "
WINDOW_SIZE, DECIMATION = 4096, 4
EXTRA_LOBE_COUNT = 3
"""A codec can make a neighbouring oscillation the highest, so the next highest near an anchor are included too."""
MAX_DISTANCE_SINGLE = 38
"""Differing bits at which one pair of fingerprints is a match. Unrelated impacts come as close as 60."""
MAX_DISTANCE_ALIGNED = 72
"""Differing bits at which two pairs at different peaks are a match, if both give the same time shift."""
MAX_SHIFT_DIFFERENCE = 3
"""In samples."""


def compute_fingerprints(
    samples: np.ndarray, peaks: np.ndarray, is_anchor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fingerprint the waveform at each peak, and at the highest lobes around each anchor.

    Args:
        samples: The waveform, shape (samples,).
        peaks: Indices into `samples`, from `spectral_fingerprints.find_peaks`, shape (peaks,).
        is_anchor: True for the peaks that represent the clip, shape (peaks,).

    Returns:
        An array of `FINGERPRINT_DTYPE` sorted by offset, and a boolean array that is true for the anchors in it.
    """
    peak_band = filter_band(samples, *PEAK_BAND)
    offsets = np.union1d(peaks, _find_highest_lobes(np.abs(peak_band), peaks[is_anchor]))
    band = filter_band(samples, (1, 2, 4, 4), 8)  # About 250 Hz to 1 kHz, which codecs reproduce best.
    # The square root gives weight to an impact's decay, which differs between recordings more than its onset does.
    compressed = np.pad(np.sign(band) * np.sqrt(np.abs(band)), WINDOW_SIZE // 2)
    windows = sliding_window_view(compressed, WINDOW_SIZE)[:, ::DECIMATION][offsets]
    polarity = np.sign(peak_band[offsets])[:, None]
    result = np.empty(len(offsets), FINGERPRINT_DTYPE)
    result["offset"], result["bits"] = offsets, np.packbits(polarity * (windows @ _get_projection()) > 0, axis=1)
    return result, np.isin(offsets, peaks[is_anchor])


@cache
def _get_projection() -> np.ndarray:
    """Runs store fingerprints, so this must never change. NumPy guarantees that for `RandomState`."""
    return np.random.RandomState(0).choice(np.array([-1, 1], np.float32), (WINDOW_SIZE // DECIMATION, 8 * BYTE_COUNT))


def _find_highest_lobes(magnitude: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return the indices of the highest local maxima within `PEAK_RADIUS` of each peak."""
    padded = np.pad(magnitude, 1)
    maxima = magnitude * ((magnitude > padded[:-2]) & (magnitude >= padded[2:]))
    nearby = sliding_window_view(np.pad(maxima, PEAK_RADIUS), 2 * PEAK_RADIUS + 1)[peaks]
    highest = np.argsort(-nearby, axis=1, kind="stable")[:, : 1 + EXTRA_LOBE_COUNT]
    return (peaks[:, None] - PEAK_RADIUS + highest)[np.take_along_axis(nearby, highest, 1) > 0]


def match_clips(query: Sequence[np.ndarray], reference: Sequence[np.ndarray]) -> np.ndarray:
    """Return the pairs (index in `query`, index in `reference`) of clips that share audio, shape (pairs, 2).

    Each element of `query` and `reference` is one clip's array of `FINGERPRINT_DTYPE`.
    """
    query_fingerprints, query_clips = _concatenate_clips(query)
    reference_fingerprints, reference_clips = _concatenate_clips(reference)
    query_bits, reference_bits = query_fingerprints["bits"], reference_fingerprints["bits"]
    query_rows, reference_rows = np.concatenate(
        [find_matches(query_bits.take(key, 1), reference_bits.take(key, 1), _is_candidate) for key in BYTE_ORDERS]
    ).T
    clips = np.column_stack([query_clips[query_rows], reference_clips[reference_rows]])
    is_close = _count_differences(query_bits[query_rows], reference_bits[reference_rows]) <= MAX_DISTANCE_SINGLE
    shifts = query_fingerprints["offset"][query_rows] - reference_fingerprints["offset"][reference_rows]
    order = np.lexsort((shifts, *clips.T))
    is_aligned = (
        (np.diff(clips[order], axis=0) == 0).all(1)
        & (np.diff(shifts[order]) <= MAX_SHIFT_DIFFERENCE)
        & (np.abs(np.diff(reference_fingerprints["offset"][reference_rows[order]])) > PEAK_RADIUS)
    )
    return np.unique(np.concatenate([clips[is_close], clips[order[1:][is_aligned]]]), axis=0)


def _concatenate_clips(clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return all fingerprints, and the index of the clip that each belongs to."""
    return np.concatenate([np.empty(0, FINGERPRINT_DTYPE), *clips]), np.repeat(
        np.arange(len(clips)), list(map(len, clips))
    )


def _is_candidate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _count_differences(first, second) <= MAX_DISTANCE_ALIGNED


def _count_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.bitwise_count(first.view(np.uint64) ^ second.view(np.uint64)).sum(1)


def encode_fingerprints(clip_fingerprints: np.ndarray) -> str:
    """Serialize one clip's fingerprints for `Plugin.trains_on`, with offsets relative to the first."""
    relative = clip_fingerprints.copy()
    relative["offset"] -= clip_fingerprints["offset"][:1]
    return TEXT_PREFIX + base64.b64encode(relative.tobytes()).decode()


def decode_fingerprints(texts: Iterable[str]) -> list[np.ndarray]:
    """Return an array of `FINGERPRINT_DTYPE` for each text from `encode_fingerprints`. Others are skipped."""
    encoded = (text.removeprefix(TEXT_PREFIX) for text in texts if text.startswith(TEXT_PREFIX))
    return [np.frombuffer(base64.b64decode(text), FINGERPRINT_DTYPE) for text in encoded]
