"""A speaker that controls the source_filter voice directly, with max_length knots of pitch, loudness and formants.

In the lexicon, each knot is written as the nearest of five vowels. If F1 or F2 is pinned, it is written as the
quantized levels of the free articulators.
"""

import itertools
from typing import Literal

import torch
from pydantic import Field, StrictBool, field_validator
from torch import Tensor, nn

from emergent import Choose, Schedule, Signal, Speaker, SpeakerConfig, Turn, is_zero, scheduled, suggest
from emergent_builtins.channels.synthesis import control_tracks
from emergent_builtins.channels.synthesis.control_tracks import F1_F2, RANGES, VOWELS
from emergent_builtins.channels.synthesis.vocal_tract import VocalTract

REST_KNOT = (120.0, 0.5, 500.0, 1500.0, 2500.0)
"""A relaxed pitch and loudness, and the formants of a uniform tube of 17.5 cm, which is the vowel ə."""
LEVEL_COUNT = 5
"""As in Chao's tone numerals, from 1 (low) to 5 (high)."""


class ArticulatorConfig(SpeakerConfig):
    """Settings of the `articulator` speaker."""

    spread: float = Field(4.0, gt=0)
    """Factor on the output layer. With a higher value, the initial words of different meanings differ more."""
    scale: float = Field(0.3, gt=0)
    """Standard deviation of the exploration noise in training. It is added before the sigmoid that bounds the knots."""
    pinned: dict[str, float | StrictBool] = Field(default_factory=dict)
    """Articulators with a constant value, as in { pitch = 120 }: pitch, f1, f2 or f3 in Hz, or loudness from 0.1 to 1.
    false frees an articulator that a preset pins."""
    formants: Literal["tract", "independent"] = "tract"
    """With "tract", only combinations of formants that a vocal tract can produce are allowed. With "independent", each
    formant is limited only by its range."""
    effort: Schedule = Field(0.0)
    """Weight of the penalty on each knot's squared distance from the neutral vowel and from the previous knot."""

    @field_validator("pinned")
    @classmethod
    def _validate_pinned(cls, pinned: dict[str, float]) -> dict[str, float]:
        for name, value in pinned.items():
            if name not in RANGES:
                raise ValueError(f"unknown articulator '{name}'; {suggest(name, RANGES)}")
            low, high = RANGES[name]
            is_in_range = value is not True and low <= value <= high
            if value is not False and not is_in_range:
                raise ValueError(f"{name} must be from {low:g} to {high:g}, or false to leave it free")
        return {name: value for name, value in pinned.items() if value is not False}


class Articulator(Speaker):
    """Predicts the means of all knots with one linear layer."""

    config: ArticulatorConfig
    packable = True

    def build(self) -> None:
        """Create the vocal tract and the output layer, and set ``output`` to control tracks."""
        self.ignored |= dict.fromkeys(
            ["vocabulary", "fixed_length"], "the speaker outputs max_length knots, not symbols"
        )
        if self.setup.frozen:
            self.ignored["effort"] = "the speaker is frozen, so no penalty applies"
            self.ignored["scale"] = "the speaker is frozen, so it does not explore"
        self.tract = VocalTract(self.config.pinned, is_limited=self.config.formants == "tract")
        self.has_vowel_labels = {"f1", "f2"} <= set(self.tract.free_articulators)
        labels = tuple(VOWELS) if self.has_vowel_labels else _list_level_labels(self.tract.free_articulators)
        self.output = control_tracks.make_spec(self.config.max_length, labels)
        self.knots = nn.Linear(self.config.hidden, self.output.length * self.output.size)
        self.vowels = nn.Buffer(control_tracks.make_vowel_knots(tuple(VOWELS))[:, F1_F2], persistent=False)
        self.rest = nn.Buffer(control_tracks.from_physical(torch.tensor(REST_KNOT)), persistent=False)

    def decode(self, state: Tensor, choose: Choose) -> Tensor:
        """Return the logits of the articulator positions, (batch, max_length, 5), for ``state`` (batch, hidden)."""
        mean = self.config.spread * self.knots(state).float().unflatten(1, (self.output.length, -1))
        states = state[:, None].expand(-1, self.output.length, -1)
        return choose(mean, states, scale=torch.full_like(mean, self.config.scale))

    def message(self, choices: Tensor) -> Signal:
        """Convert the output of `decode` to control tracks, with a label index for each knot as their spelling."""
        positions = choices.sigmoid()
        knots = self.tract.to_knots(positions)
        spelling = self._find_nearest_vowels(knots) if self.has_vowel_labels else self._quantize_positions(positions)
        return Signal(knots, torch.full_like(spelling[:, 0], self.output.length), spelling=spelling)

    def _find_nearest_vowels(self, knots: Tensor) -> Tensor:
        return (knots[..., None, F1_F2] - self.vowels).square().sum(-1).argmin(-1)

    def _quantize_positions(self, positions: Tensor) -> Tensor:
        """Return each knot's index in `_list_level_labels`. Its digits are the levels of the free articulators."""
        levels = dict(zip(RANGES, (LEVEL_COUNT * positions).long().clamp(0, LEVEL_COUNT - 1).unbind(-1)))
        first, *others = self.tract.free_articulators
        indices = levels[first]
        for name in others:
            indices = LEVEL_COUNT * indices + levels[name]
        return indices

    def penalty(self, turn: Turn, progress: float) -> Tensor | float:
        """Return the weighted ``effort`` penalty per knot. Distances are fractions of each track's range."""
        if is_zero(self.config.effort):
            return 0.0
        # The policy's means are used, because a policy-gradient optimizer detaches the sampled knots.
        knots = self.tract.to_knots(turn.decisions.scores.sigmoid())
        displacement = (knots - self.rest).square().sum((1, 2))
        movement = knots.diff(dim=1).square().sum((1, 2))
        return scheduled(self.config.effort, progress) * (displacement + movement).mean() / self.output.length


def _list_level_labels(articulators: list[str]) -> tuple[str, ...]:
    """Return a label for each combination of levels, such as ``pitch:5`` or ``pitch:5/loudness:1``."""
    labels_by_articulator = [[f"{name}:{level + 1}" for level in range(LEVEL_COUNT)] for name in articulators]
    return tuple(map("/".join, itertools.product(*labels_by_articulator)))
