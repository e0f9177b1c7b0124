"""Writes time-aligned annotations of recordings: Praat TextGrids, and a CSV file of the voice's control tracks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from praatio import textgrid
from praatio.utilities.constants import Interval

from emergent import atomic, write_csv
from emergent_builtins.channels.synthesis import control_tracks

FORMANTS = ["f1", "f2", "f3"]
FORMANT_COLUMNS = [f"{formant}_{unit}" for unit in ("hz", "bark") for formant in FORMANTS]
TRACK_COLUMNS = ["time_s", "vowel", "pitch_hz", "loudness", *FORMANT_COLUMNS]
TIME_DECIMALS = 9
"""Times in a TextGrid are rounded to this many decimals, so that floating-point error leaves no gaps or overlaps."""


@dataclass(frozen=True)
class Utterance:
    """One turn of a recording. Times are in seconds from the start of the recording."""

    start: float
    end: float
    word: str
    knots: np.ndarray
    """Control points of shape (knots, 5), in physical units. It has no rows unless the voice's input is tracks."""

    def iter_vowel_intervals(self) -> Iterator[Interval]:
        """Return an iterator over the interval and the vowel of each knot. All knots have the same duration."""
        boundaries = np.linspace(self.start, self.end, len(self.knots) + 1).tolist()
        return map(Interval, boundaries, boundaries[1:], self.word.split())


def write_textgrid(path: Path, utterances: Sequence[Utterance], duration: float) -> None:
    """Write a TextGrid in Praat's long text format, with a "word" tier and, if there are knots, a "vowel" tier.

    Args:
        path: The file to write atomically.
        utterances: The turns of the recording, in order.
        duration: The duration of the recording in seconds. Intervals with empty labels fill the gaps between turns.
    """
    duration = round(duration, TIME_DECIMALS)
    grid = textgrid.Textgrid(0, duration)
    words = [Interval(utterance.start, utterance.end, utterance.word) for utterance in utterances]
    grid.addTier(_make_tier("word", words, duration))
    if vowels := [interval for utterance in utterances for interval in utterance.iter_vowel_intervals()]:
        grid.addTier(_make_tier("vowel", vowels, duration))
    with atomic(path) as file:  # praatio takes a file name, and not an open file.
        grid.save(file.name, "long_textgrid", includeBlankSpaces=True)


def _make_tier(name: str, intervals: Iterable[Interval], duration: float) -> textgrid.IntervalTier:
    """Clip ``intervals`` to ``duration``, and drop those of zero length, which Praat does not allow."""
    entries = []
    for start, end, label in intervals:
        start, end = round(start, TIME_DECIMALS), min(round(end, TIME_DECIMALS), duration)
        if end > start:
            entries.append(Interval(start, end, label))
    return textgrid.IntervalTier(name, entries, 0, duration)


def write_tracks(path: Path, utterances_by_file: Mapping[str, Sequence[Utterance]]) -> None:
    """Write a CSV file with one row per knot, timed at the knot's midpoint. Without knots, no file is written."""
    rows = []
    for file_name, utterances in utterances_by_file.items():
        for turn_number, utterance in enumerate(utterances, 1):
            for (start, end, vowel), knot in zip(utterance.iter_vowel_intervals(), utterance.knots):
                formants_bark = control_tracks.to_bark(knot[-len(FORMANTS) :])
                values = [round(float(value), 3) for value in (*knot, *formants_bark)]
                rows.append([file_name, turn_number, round((start + end) / 2, 6), vowel, *values])
    if rows:
        write_csv(path, ["file", "turn", *TRACK_COLUMNS], rows)
