"""Splits a noise corpus into training, validation and test clips, so that no recording is in two splits."""

import fnmatch
import json
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import IO, NamedTuple

from emergent import ConfigError, DataError, UnknownNameError, cached, digest
from emergent_builtins.datasets.audio.corpus_fingerprints import CorpusFingerprints
from emergent_builtins.datasets.audio.held_out import find_connected_components
from emergent_builtins.datasets.audio.recordings import Clip, Recordings
from emergent_builtins.datasets.splits.split_directories import parse_split_paths

ClipGroup = list[Clip]
"""The clips that are takes, slices or duplicates of one recording."""

TEST_FRACTION = 0.2
VALIDATION_FRACTION = 0.125
"""A fraction of the recordings outside the test split."""
MAX_EXCLUDED_FRACTION = 0.05
"""Up to this fraction of clips with a low-bitrate copy, the split stays as it is and held-out copies are excluded.
Above it, exclusion would cost too many held-out clips, so the copies are grouped before the split is drawn."""
SLICE_PATTERNS = [
    re.compile(r"(?:.*/)?(?:\d+-)(\d+)-[A-Z](?:-\d+)?"),  # ESC: fold-source-take-class
    re.compile(r"(?:.*/)?(\d{3,})-\d-\d{1,2}-\d+"),  # UrbanSound8K: source-class-occurrence-slice
    re.compile(r"(?:.*/)?\w+_Freesound_validated_(\d+)_\d+"),  # DNS Challenge: class, source, slice
    re.compile(r"(?:.*/)?([a-z_]+-[a-z]+-\d+)-\d+(?:-\d+)?-(?:[a-d]|s\d+)"),  # TAU: scene-city-location-slice-device
    re.compile(r"(?:.*/)?(.+)_\d+\.\d+[_-]\d+\.\d+"),  # AudioSet: video, start and end time
    re.compile(r"(.+)[\W_](?:part|chunk|seg|segment|slice|ch|channel)[\W_]?\d+", re.IGNORECASE),
]
"""How corpora name the slices of a recording, without the extension. The capture group identifies the recording."""


class SplitSettings(NamedTuple):
    """The settings of the noise stage that determine the split.

    Attributes:
        train_patterns: Glob patterns for the training and validation files, or empty.
        test_patterns: Glob patterns for the test files, or empty.
        takes_pattern: A valid regular expression, whose first group is equal for takes of one recording.
        by_content: Also group clips by fingerprints and by `SLICE_PATTERNS`, and read splits from directory names.
        lossy_copies: Also compare waveform fingerprints.
        trained_on: Identifiers of the data that the agents were already trained on.
    """

    train_patterns: list[str]
    test_patterns: list[str]
    takes_pattern: str
    by_content: bool
    lossy_copies: bool
    trained_on: Sequence[str]


class NoiseSplits(NamedTuple):
    """The clips of each phase, and the identifiers of the training clips for `Plugin.trains_on`."""

    clips_by_phase: dict[str, list[Clip]]
    trains_on: list[str]


def split_noise(corpus: Recordings, settings: SplitSettings) -> NoiseSplits:
    """Return the splits of ``corpus``. They are cached on disk, because splitting thousands of clips is slow.

    Raises:
        ConfigError: A pattern matches nothing, the patterns overlap, or they leave a split empty.
        DataError: The corpus is too small to split.
    """

    def write(file: IO[bytes]) -> None:
        splitter = _Splitter(corpus.clips, CorpusFingerprints(corpus, settings.lossy_copies), settings)
        file.write(json.dumps([splitter.splits, splitter.trains_on]).encode())

    key = digest(corpus.checksum, corpus.clips, settings)
    splits, trains_on = json.loads(cached("noise-splits", key, write).read_bytes())
    return NoiseSplits({phase: [Clip(*clip) for clip in clips] for phase, clips in splits.items()}, trains_on)


@dataclass
class _Splitter:
    """Computes ``splits`` and ``trains_on`` on construction."""

    clips: list[Clip]
    fingerprints: CorpusFingerprints
    settings: SplitSettings

    def __post_init__(self) -> None:
        by_content, trained_on = self.settings.by_content, self.settings.trained_on
        takes_pattern = re.compile(self.settings.takes_pattern)
        self.recording_names = {clip.name: _get_recording_name(clip.name, takes_pattern) for clip in self.clips}
        self.slice_sources = {clip.name: _get_slice_source(clip.name) if by_content else "" for clip in self.clips}
        self.groups = self._group_clips()
        identifiers = set(trained_on)
        matches = self.fingerprints.find_duplicates(self.clips, trained_on)
        matches |= {clip for clip in self.clips if self.slice_sources[clip.name] in identifiers}
        self.trained_clips = self._expand_to_groups(matches)
        self.splits = self._split_groups()
        self.trains_on = self._list_training_identifiers()
        for phase in ("validation", "test"):
            self.splits[phase] = self._exclude_trained_clips(self.splits[phase])
        if by_content:
            self._exclude_lossy_copies("test", "train")
            self._exclude_lossy_copies("validation", "train", "test")

    def _get_sort_key(self, clip: Clip) -> str:
        """Return a pseudo-random key that does not depend on the run's seed."""
        return digest(self.recording_names[clip.name])

    def _expand_to_groups(self, clips: set[Clip]) -> set[Clip]:
        """Return all clips that share a group with one of ``clips``."""
        return {clip for group in self.groups if clips.intersection(group) for clip in group}

    def _group_clips(self) -> list[ClipGroup]:
        """Return the connected components of the clips that share a name or audio, in pseudo-random order."""
        by_content, lossy_pairs = self.settings.by_content, self.fingerprints.lossy_pairs
        edges = list(self.fingerprints.duplicate_pairs) if by_content else []
        lossy_only = set(chain(*lossy_pairs)) - set(chain(*edges))
        if by_content and len(lossy_only) > MAX_EXCLUDED_FRACTION * len(self.clips):
            edges += lossy_pairs
        first_index_by_name: dict[str, int] = {}
        for index, clip in enumerate(self.clips):
            for name in filter(None, (self.recording_names[clip.name], self.slice_sources[clip.name])):
                edges.append((first_index_by_name.setdefault(name, index), index))
        groups: dict[int, ClipGroup] = {}
        for clip, component in zip(self.clips, find_connected_components(len(self.clips), edges)):
            groups.setdefault(component, []).append(clip)
        return sorted(groups.values(), key=lambda group: self._get_sort_key(group[0]))

    def _split_groups(self) -> dict[str, list[Clip]]:
        """Return the clips by phase. Groups that no pattern or directory assigns are split 70/10/20."""
        assigned = self._assign_explicit_splits()
        train, validation, test, unassigned = (assigned[split] for split in ("train", "validation", "test", ""))
        if self.settings.train_patterns:
            test, unassigned = test or unassigned, []
        elif not test and unassigned:
            unassigned, test = self._hold_out(unassigned, TEST_FRACTION, min_remaining=1)
        elif not test and train:
            train, test = self._hold_out(train, TEST_FRACTION, min_remaining=1)
        train = train + unassigned
        if not train or not test:
            empty_split, other_split = ("test", "train") if train else ("train", "test")
            if self.settings.train_patterns or self.settings.test_patterns:
                raise ConfigError(f"the patterns leave no recording for {empty_split}. Narrow them.", other_split)
            raise DataError(
                f"the split directories leave no recording for {empty_split}. Add some, or set {empty_split} to "
                "patterns that select them.",
                empty_split,
            )
        if not validation:
            train, validation = self._hold_out(train, VALIDATION_FRACTION)
        splits = {"train": train, "validation": validation, "test": test}
        return {phase: sorted(chain(*groups), key=self._get_sort_key) for phase, groups in splits.items()}

    def _assign_explicit_splits(self) -> dict[str, list[ClipGroup]]:
        """Return the groups by the split that a pattern or a directory name gives them, or by "" if none does."""
        patterns = {"train": self.settings.train_patterns, "test": self.settings.test_patterns}
        in_train = _match_groups(self.groups, patterns["train"], "train")
        in_test = _match_groups(self.groups, patterns["test"], "test")
        if overlap := in_train & in_test:
            name = self.groups[min(overlap)][0].name
            raise ConfigError(f"the recording of {name} matches both train and test. Narrow the patterns.", "test")
        locations = parse_split_paths(clip.name for clip in self.clips)
        assigned: dict[str, list[ClipGroup]] = {"test": [], "validation": [], "train": [], "": []}
        for index, group in enumerate(self.groups):
            if index in in_train or index in in_test:
                assigned["train" if index in in_train else "test"].append(group)
                continue
            # A group that spans the directories of several splits keeps only its clips in the first of `assigned`.
            clip_splits = [locations[clip.name].split if self.settings.by_content else "" for clip in group]
            split = next(split for split in assigned if split in clip_splits)
            if not patterns.get(split):  # Patterns replace the directory of their split.
                assigned[split].append([clip for clip, clip_split in zip(group, clip_splits) if clip_split == split])
        return assigned

    def _hold_out(
        self, groups: list[ClipGroup], fraction: float, min_remaining: int = 0
    ) -> tuple[list[ClipGroup], list[ClipGroup]]:
        """Return the remaining and the held-out groups. A single group is split in time.

        Untrained groups are held out first, and ``min_remaining`` of them are left for a later call if possible.
        """
        if len(groups) == 1:
            return _split_in_time(groups[0], fraction)
        untrained = [group for group in groups if group[0] not in self.trained_clips]
        ordered = untrained + [group for group in groups if group[0] in self.trained_clips]
        # The fraction counts recording names, so that merging two remaining groups as duplicates moves no other group.
        totals = list(accumulate(len({self.recording_names[clip.name] for clip in group}) for group in ordered))
        target_count = bisect_right(totals, round(fraction * totals[-1]))
        held_out_count = max(1, min(target_count, len(untrained) - min_remaining))
        return ordered[held_out_count:], ordered[:held_out_count]

    def _list_training_identifiers(self) -> list[str]:
        whole_clips = set(self.clips).intersection(self.splits["train"])
        sources = {self.slice_sources[clip.name] for clip in whole_clips} - {""}
        return self.fingerprints.encode_anchors(self.splits["train"]) + sorted(sources)

    def _exclude_trained_clips(self, clips: list[Clip]) -> list[Clip]:
        """Drop the ``clips`` with training audio. Segments of a clip are checked separately, as it may be a loop."""
        whole_clips = set(self.clips)
        segments = [clip for clip in clips if clip not in whole_clips and self.settings.by_content]
        identifiers = [*self.settings.trained_on, *self.trains_on]
        excluded = self.trained_clips | self.fingerprints.find_duplicates(segments, identifiers)
        return [clip for clip in clips if clip not in excluded]

    def _exclude_lossy_copies(self, phase: str, *other_phases: str) -> None:
        """Remove from ``phase`` each recording with a low-bitrate copy in ``other_phases`` or in earlier training."""
        clips = self.splits[phase]
        other_clips = {clip for other_phase in other_phases for clip in self.splits[other_phase]}
        excluded = self.fingerprints.find_lossy_copies(clips, [*self.settings.trained_on, *self.trains_on])
        for pair in self.fingerprints.lossy_pairs:
            linked = [self.clips[index] for index in pair]
            if other_clips.intersection(linked):
                excluded.update(linked)
        excluded |= self._expand_to_groups(excluded)
        self.splits[phase] = [clip for clip in clips if clip not in excluded]


def _get_recording_name(path: str, takes_pattern: re.Pattern[str]) -> str:
    """Return the first group of ``takes_pattern`` in the file name, or else ``path`` without its extension."""
    match = takes_pattern.match(path.rpartition("/")[2])
    if match and takes_pattern.groups:
        return match[1]
    return path.rpartition(".")[0] or path


def _get_slice_source(path: str) -> str:
    """Return the identifier of the recording that ``path`` is a slice of, or "" if it matches no slice pattern."""
    for pattern in SLICE_PATTERNS:
        if match := pattern.fullmatch(path.rpartition(".")[0]):
            return f"recording {match[1]}"
    return ""


def _match_groups(groups: list[ClipGroup], patterns: list[str], key: str) -> set[int]:
    """Return the indices of the groups with a file or parent directory that matches a pattern, ignoring case."""
    indices_by_path: dict[str, set[int]] = {}
    for index, group in enumerate(groups):
        for components in (clip.name.lower().split("/") for clip in group):
            for depth in range(len(components)):
                indices_by_path.setdefault("/".join(components[: depth + 1]), set()).add(index)
    matched: set[int] = set()
    for pattern in patterns:
        normalized = pattern.lower().rstrip("/")
        # A literal path is looked up directly, so that thousands of them are fast, and a [ in one is not a wildcard.
        paths = [normalized] if normalized in indices_by_path else fnmatch.filter(indices_by_path, normalized)
        if not paths:
            raise UnknownNameError(
                f"'{pattern}' matches no recording. Use paths relative to the corpus, such as '{groups[0][0].name}'.",
                key,
            )
        matched.update(*(indices_by_path[path] for path in paths))
    return matched


def _split_in_time(group: ClipGroup, fraction: float) -> tuple[list[ClipGroup], list[ClipGroup]]:
    """Return the beginnings of the clips as one group, and the last ``fraction`` of each as another."""
    cuts = [(clip, int(clip.length * (1 - fraction))) for clip in group]
    if not all(offset for _, offset in cuts):
        raise DataError(f"{group[0].name} is too short to split. Add more recordings.")
    beginnings = [clip._replace(length=offset) for clip, offset in cuts]
    ends = [clip._replace(start=clip.start + offset, length=clip.length - offset) for clip, offset in cuts]
    return [beginnings], [ends]
