"""A corpus of recorded speech: the talker and symbol of each file, its trimmed audio, and the split of the talkers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emergent import DataError
from emergent_builtins.datasets.audio import held_out
from emergent_builtins.datasets.audio.corpus_fingerprints import CorpusFingerprints
from emergent_builtins.datasets.audio.files import SAMPLE_RATE
from emergent_builtins.datasets.audio.path_layout import get_natural_sort_key, normalize_talker, parse_paths
from emergent_builtins.datasets.audio.recordings import SAMPLE_DTYPE, Clip, Recordings
from emergent_builtins.datasets.splits.split_directories import parse_split_paths

VALIDATION_STRIDE = 8
FRAME_SIZE = SAMPLE_RATE // 100
SILENCE_THRESHOLD = 10 ** (-25 / 10)
"""Frames with less than this fraction of the loudest frame's power are trimmed from both ends of a take."""
TARGET_RMS = 0.1
"""Every take is normalized to this level, so that loudness carries no information."""
MAX_SECONDS = 10


class Take(NamedTuple):
    """One recording of a symbol. ``split`` is train, validation or test if a directory gives it, and otherwise ""."""

    talker: str
    symbol: str
    split: str
    clip: Clip


def find_takes(corpus: Recordings, symbols: Sequence[str], layout: str) -> list[Take]:
    """Return the clips whose path matches ``layout`` with one of ``symbols``. Errors are those of `parse_paths`."""
    labels = parse_paths([clip.name for clip in corpus.clips], symbols, layout)
    # The directory of a talker called Val or Dev must not be read as a split.
    paths = {
        name: "/".join(field for field in name.split("/") if normalize_talker(field) != normalize_talker(talker))
        for name, (talker, _) in labels.items()
    }
    locations = parse_split_paths(paths.values())
    clips = [clip for clip in corpus.clips if clip.name in labels]
    return [Take(*labels[clip.name], locations[paths[clip.name]].split, clip) for clip in clips]


def load_waveforms(corpus: Recordings, takes: Sequence[Take], longest_s: float | None) -> tuple[list[np.ndarray], int]:
    """Return each take's trimmed samples at `TARGET_RMS`, and the number of takes that were cropped.

    A take is cropped to its loudest segment of ``longest_s`` seconds, or by default of twice the median length for its
    symbol. Otherwise one stray click would lengthen the window of every message.

    Raises:
        DataError: A take is longer than `MAX_SECONDS`, or is constant.
    """
    trimmed = [_read_trimmed_frames(corpus, take.clip) for take in takes]
    frame_counts: dict[str, list[int]] = {}
    for take, frames in zip(takes, trimmed):
        frame_counts.setdefault(take.symbol, []).append(len(frames))
    max_frame_counts = {
        symbol: round(longest_s * SAMPLE_RATE / FRAME_SIZE if longest_s else 2 * np.median(counts))
        for symbol, counts in frame_counts.items()
    }
    waveforms = [_crop_loudest(frames, max_frame_counts[take.symbol]) for take, frames in zip(takes, trimmed)]
    cropped_count = sum(waveform.size < frames.size for waveform, frames in zip(waveforms, trimmed))
    return [(waveform - waveform.mean()) * (TARGET_RMS / waveform.std()) for waveform in waveforms], cropped_count


def _crop_loudest(frames: np.ndarray, frame_count: int) -> np.ndarray:
    """Return the samples of the ``frame_count`` consecutive frames with the most energy."""
    start = np.convolve(frames.var(1), np.ones(frame_count), "valid").argmax() if len(frames) > frame_count else 0
    return frames[start : start + frame_count].ravel()


def _read_trimmed_frames(corpus: Recordings, clip: Clip) -> np.ndarray:
    """Return ``clip`` without leading and trailing silence, shape (frames, `FRAME_SIZE`)."""
    if clip.length > MAX_SECONDS * SAMPLE_RATE:
        raise DataError(
            f"a take may last at most {MAX_SECONDS} s, but {clip.name} lasts {clip.length / SAMPLE_RATE:.1f} s. "
            "Split it into one file per utterance."
        )
    stored = np.empty(clip.length, SAMPLE_DTYPE)
    corpus.read(clip, 0, stored)
    frames = np.pad(stored.astype(np.float32), (0, -clip.length % FRAME_SIZE)).reshape(-1, FRAME_SIZE)
    power = frames.var(1)
    if not power.any():
        raise DataError(f"{clip.name} contains no speech. Replace or remove it.")
    audible = np.flatnonzero(power >= SILENCE_THRESHOLD * power.max())
    return frames[audible[0] : audible[-1] + 1]


@dataclass
class TalkerSplits:
    """The assignment of talkers and takes to splits.

    Attributes:
        takes: All takes.
        fingerprints: The fingerprints of the corpus.
        clips: All clips of the corpus, which ``fingerprints`` refers to by index.
        train_names: The recorded voice's setting ``train``.
        test_names: The recorded voice's setting ``test``.
        trained_on: Identifiers of the data that the agents were already trained on.
        talkers: The talker names under the keys train, validation, test and unused.
        duplicate_talkers: Pairs of talkers that share audio, and are therefore treated as one.
    """

    takes: list[Take]
    fingerprints: CorpusFingerprints
    clips: list[Clip]
    train_names: list[str]
    test_names: list[str]
    trained_on: Sequence[str]

    def __post_init__(self) -> None:
        splits = held_out.merge_directory_splits("talker", ((take.talker, take.split) for take in self.takes))
        default_splits = {talker: splits[talker] for talker in sorted(splits, key=get_natural_sort_key)}
        talker_by_clip = {take.clip: take.talker for take in self.takes}
        self.trained_clips = self.fingerprints.find_duplicates(list(talker_by_clip), self.trained_on)
        trained_talkers = {talker_by_clip[clip] for clip in self.trained_clips}
        identifiers = {normalize_talker(text) for text in self.trained_on if text.startswith("talker ")}
        trained_talkers |= {talker for talker in default_splits if normalize_talker(f"talker {talker}") in identifiers}
        clip_pairs = [(self.clips[a], self.clips[b]) for a, b in self.fingerprints.duplicate_pairs]
        talker_pairs = [
            (talker_by_clip[a], talker_by_clip[b]) for a, b in clip_pairs if a in talker_by_clip and b in talker_by_clip
        ]
        self.duplicate_talkers = sorted({(min(pair), max(pair)) for pair in talker_pairs if pair[0] != pair[1]})
        self.talkers = held_out.assign_splits(
            "talker", default_splits, self.train_names, self.test_names, talker_pairs, trained_talkers
        )
        components = held_out.find_connected_components(len(self.clips), self.fingerprints.duplicate_pairs)
        self.group_by_clip = dict(zip(self.clips, components))

    def select_takes(self, talkers: Sequence[str], symbol: str, phase: str) -> list[Take]:
        """Return the takes of ``symbol`` by ``talkers`` for ``phase``. Training talkers reserve some for validation."""
        validation_groups = self._choose_validation_groups(symbol)

        def is_in_phase(take: Take) -> bool:
            if take.talker not in self.talkers["train"]:
                return True
            return (self.group_by_clip[take.clip] in validation_groups) == (phase == "validation")

        return [take for take in self.takes if take.talker in talkers and take.symbol == symbol and is_in_phase(take)]

    def _choose_validation_groups(self, symbol: str) -> set[int]:
        """Return the untrained groups of the takes in a validation directory, or else of every eighth take."""
        if self.talkers["validation"]:
            return set()
        takes = [take for take in self.takes if take.talker in self.talkers["train"] and take.symbol == symbol]
        trained = {self.group_by_clip[take.clip] for take in takes if take.clip in self.trained_clips}
        preferred_takes = [take for take in takes if take.split == "validation"] or takes[::VALIDATION_STRIDE]
        preferred = {self.group_by_clip[take.clip] for take in preferred_takes} - trained
        return preferred or {self.group_by_clip[take.clip] for take in takes} - trained

    def list_identifiers(self, takes: Sequence[Take]) -> list[str]:
        """Return the identifiers of ``takes`` for `Plugin.trains_on`: their fingerprints and their talkers."""
        talkers = sorted({f"talker {take.talker}" for take in takes})
        return self.fingerprints.encode_anchors([take.clip for take in takes]) + talkers
