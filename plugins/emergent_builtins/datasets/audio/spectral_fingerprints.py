"""Audio fingerprints that are robust to cropping, re-encoding, resampling and changes of gain.

A fingerprint is 128 bits that describe the 0.1 s around a peak of the waveform. Each bit says whether the magnitude of
a frequency bin grew more than that of a neighbouring bin from one frame to the next, after Haitsma and Kalker (2002).
Peaks are shift-invariant, so a slice has the same fingerprints as its recording. Matches are found through an index of
two-byte substrings, which avoids comparing all pairs.
"""

import base64
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch

from emergent_builtins.datasets.audio.files import SAMPLE_RATE

BYTE_COUNT = 16
TEXT_PREFIX = "sound "
FRAME_SIZE = 1024
POOL_SIZE = 64
"""Only the highest sample of each block of this size can be a peak."""
PEAK_BAND = ((1, 1, 2, 2), 4)
"""The lags for `filter_band` that pass about 500 Hz to 2 kHz."""
PEAK_RADIUS = SAMPLE_RATE // 20
"""A peak is the highest sample within this many samples."""
WINDOW = torch.hann_window(FRAME_SIZE, periodic=False)
CONTEXT_SIZE = 3 * FRAME_SIZE // 4
"""The number of samples that a fingerprint covers on each side of its peak, with two frames that overlap by half."""
BINS = 8 + np.arange(8 * BYTE_COUNT) * 3 // 2
"""From 125 Hz to 3.1 kHz, which both telephone sample rates and lossy codecs preserve."""
MAX_DISTANCE = 26
"""The largest Hamming distance of a match. That of unrelated fingerprints is 64 ± 6."""
MAX_DISTANCE_PERIODIC = 6
"""The same for periodic bit patterns. The harmonics of a gliding pitch give these, and any two voices share them."""
MAX_BUCKET_SIZE = 16
"""At most this many fingerprints with one key are compared. Any more are repetitions of the same audio."""
POPCOUNT = np.array([byte.bit_count() for byte in range(256)], np.uint8)


def find_peaks(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets at which the band-passed magnitude is highest within `PEAK_RADIUS`, and its heights there."""
    blocks = np.abs(filter_band(samples, *PEAK_BAND, -len(samples) % POOL_SIZE)).reshape(-1, POOL_SIZE)
    offsets = blocks.argmax(1) + np.arange(0, blocks.size, POOL_SIZE)
    heights = blocks.ravel()[offsets]
    radius = PEAK_RADIUS // POOL_SIZE
    local_maxima = _get_sliding_windows(heights, len(heights), radius, radius).max(0)
    peaks = np.flatnonzero((heights == local_maxima) & (heights > 1e-6) & (offsets < len(samples)))
    # A steady tone has many equally high peaks.
    is_separate = offsets[peaks] - _pad_zeros(offsets[peaks], 1, 0)[:-1] > PEAK_RADIUS
    is_separate[:1] = True
    peaks = peaks[is_separate]
    return offsets[peaks], heights[peaks]


def filter_band(samples: np.ndarray, sum_lags: Sequence[int], difference_lag: int, padding: int = 0) -> np.ndarray:
    """Band-pass `samples` by a two-tap sum at each of `sum_lags` and one difference, which avoids importing SciPy.

    The result has `len(samples) + padding` samples.
    """
    filtered = _pad_zeros(samples, 0, padding + sum(sum_lags) + difference_lag)
    for lag in sum_lags:
        filtered = filtered[lag:] + filtered[:-lag]
    return (filtered[difference_lag:] - filtered[:-difference_lag]) / 2 ** len(sum_lags)


def compute_fingerprints(samples: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the fingerprint around each of ``offsets``, as uint8 of shape (offsets, `BYTE_COUNT`)."""
    if not len(offsets):
        return np.empty((0, BYTE_COUNT), np.uint8)
    windows = _get_sliding_windows(samples.astype(np.float32, copy=False), FRAME_SIZE, CONTEXT_SIZE, 2 * CONTEXT_SIZE)
    frames = torch.from_numpy(windows[np.add.outer([0, FRAME_SIZE // 2], offsets)])
    first, second = np.abs(torch.fft.rfft(frames * WINDOW).numpy()[..., : BINS[-1] + 3]) + 1e-12
    growth = second / first
    return np.packbits(growth[:, BINS] > growth[:, BINS + 2], axis=1)


def _get_sliding_windows(values: np.ndarray, size: int, before: int, after: int) -> np.ndarray:
    """Return a view of all windows of ``size`` elements, after zero-padding ``values`` at both ends."""
    return torch.from_numpy(_pad_zeros(values, before, after)).unfold(0, size, 1).numpy()


def _pad_zeros(values: np.ndarray, before: int, after: int) -> np.ndarray:
    # On a short clip, np.pad would take longer than all other steps together.
    return np.concatenate([np.zeros(before, values.dtype), values, np.zeros(after, values.dtype)])


def find_matches(
    query: np.ndarray, reference: np.ndarray, is_match: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
) -> np.ndarray:
    """Return the pairs (row of ``query``, row of ``reference``) that match, shape (pairs, 2).

    Args:
        query: Fingerprints as uint8, (count, bytes).
        reference: Fingerprints as uint8, (count, bytes).
        is_match: Compares two arrays of candidates row by row. The default compares spectral fingerprints.
    """
    is_match = is_match or _is_spectral_match
    if not len(query) or not len(reference):
        return np.empty((0, 2), int)
    pair_codes = [np.empty(0, int)]
    for byte_index in range(query.shape[1] - 1):
        query_keys, reference_keys = _get_keys(query, byte_index), _get_keys(reference, byte_index)
        order = np.argsort(reference_keys, kind="stable")
        bucket_sizes = np.bincount(reference_keys, minlength=2**16)
        bucket_starts = np.cumsum(bucket_sizes) - bucket_sizes
        query_rows = np.arange(len(query))
        for rank in range(MAX_BUCKET_SIZE):
            query_rows = query_rows[bucket_sizes[query_keys[query_rows]] > rank]
            if not len(query_rows):
                break
            reference_rows = order[bucket_starts[query_keys[query_rows]] + rank]
            matched = is_match(query.take(query_rows, 0), reference.take(reference_rows, 0))
            pair_codes.append(query_rows[matched] * len(reference) + reference_rows[matched])
        pair_codes = [np.unique(np.concatenate(pair_codes))]  # An exact copy is found again under every key.
    return np.column_stack(np.divmod(pair_codes[0], len(reference)))


def _is_spectral_match(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare by Hamming distance, with a threshold that decreases with the periodicity of the bits."""
    distances = POPCOUNT.take(first ^ second) @ np.ones(BYTE_COUNT, np.uint8)
    is_match = distances <= MAX_DISTANCE
    borderline = np.flatnonzero(is_match & (distances > MAX_DISTANCE_PERIODIC))
    if not len(borderline):
        return is_match
    periodicity = np.maximum(_compute_periodicity(first[borderline]), _compute_periodicity(second[borderline]))
    thresholds = np.interp(periodicity, (0.38, 0.55), (MAX_DISTANCE, MAX_DISTANCE_PERIODIC))
    is_match[borderline] = distances[borderline] <= thresholds
    return is_match


def _compute_periodicity(fingerprints: np.ndarray) -> np.ndarray:
    """Return the fraction of the bits' power spectrum in its strongest tenth. For random bits it is 0.31 ± 0.03."""
    power = np.abs(np.fft.rfft(2.0 * np.unpackbits(fingerprints, axis=1) - 1, 512)) ** 2
    return np.sort(power, axis=1)[:, -24:].sum(1) / power.sum(1)


def _get_keys(fingerprints: np.ndarray, byte_index: int) -> np.ndarray:
    """Return the two bytes at ``byte_index`` as one integer. Fingerprints are compared only if they share a key."""
    return fingerprints[:, byte_index] + 256 * fingerprints[:, byte_index + 1].astype(np.uint16)


def concatenate_fingerprints(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Return ``arrays`` as one array (count, `BYTE_COUNT`), even if there are none."""
    return np.concatenate([np.empty((0, BYTE_COUNT), np.uint8), *arrays])


def encode_fingerprints(fingerprints: np.ndarray) -> str:
    """Serialize ``fingerprints`` for `Plugin.trains_on`. The prefix distinguishes them from other identifiers."""
    return TEXT_PREFIX + base64.b64encode(fingerprints.tobytes()).decode()


def decode_fingerprints(texts: Iterable[str]) -> np.ndarray:
    """Return the fingerprints of all ``texts`` that `encode_fingerprints` wrote. Other texts are skipped."""
    raw = b"".join(base64.b64decode(text.removeprefix(TEXT_PREFIX)) for text in texts if text.startswith(TEXT_PREFIX))
    return np.frombuffer(raw, np.uint8).reshape(-1, BYTE_COUNT)
