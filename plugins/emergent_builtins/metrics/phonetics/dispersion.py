"""The dispersion of a speaker's vowels in the F1-F2 plane, after Liljencrants and Lindblom (1972)."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, field_validator
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist
from torch import Tensor

from emergent import Config, Metric, Scene, Trial, Value, digest
from emergent_builtins.channels.synthesis import control_tracks
from emergent_builtins.channels.synthesis.vocal_tract import VocalTract
from emergent_builtins.datasets.audio import human_vowels
from emergent_builtins.metrics.utterances import play_first_turns
from emergent_builtins.speakers.articulator import Articulator

CHANCE_KNOT_COUNT = 5000
"""The approximate total number of knots in the random languages from which the chance levels are estimated."""
VOWEL_FORMANTS_HZ = {name: formants[:2] for name, formants in control_tracks.VOWELS.items()}
"""F1 and F2 of each vowel in the common systems."""
VOWEL_FORMANTS_HZ |= {"ɛ": (620, 1700), "ɔ": (620, 1000)}
COMMON_VOWEL_SYSTEMS = {3: "iau", 5: "ieaou", 7: "ieɛaɔou"}

Hertz = Annotated[float, Field(ge=human_vowels.PLAUSIBLE_HZ[0], le=human_vowels.PLAUSIBLE_HZ[1])]


class DispersionConfig(Config):
    """The settings of the metric ``dispersion``."""

    splits: list[str] | None = None
    """The splits to evaluate. By default, all evaluated splits. From more than 1,000 meanings, 1,000 are sampled."""
    targets: dict[str, tuple[Hertz, Hertz]] = Field(default_factory=dict)
    """F1 and F2 in Hz of the target vowels for single-knot words, as in { i = [280, 2250] }. By default, the most
    common system of 3, 5 or 7 vowels."""
    tolerance: float = Field(1.0, gt=0)
    """The maximum distance in Bark at which a vowel matches a target."""

    @field_validator("targets")
    @classmethod
    def _validate_formant_order(cls, targets: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        for name, (f1, f2) in targets.items():
            if f1 > f2:
                raise ValueError(f"F1 of '{name}' must be <= F2, got [{f1:g}, {f2:g}]; write [{f2:g}, {f1:g}]")
        return targets


def get_common_vowel_system(size: int) -> dict[str, tuple[float, ...]]:
    """Return F1 and F2 in Hz by vowel for the common system of ``size`` vowels, or ``{}`` unless it is 3, 5 or 7."""
    return {name: VOWEL_FORMANTS_HZ[name] for name in COMMON_VOWEL_SYSTEMS.get(size, "")}


def extract_bark_formants(knots: Tensor) -> np.ndarray:
    """Return F1 and F2 in Bark, shape (..., 2), of the control-track ``knots``, shape (..., 5)."""
    return control_tracks.to_bark(control_tracks.to_physical(knots.cpu().double())[..., control_tracks.F1_F2].numpy())


class Dispersion(Metric):
    """Measures the vowels of an articulating speaker. Distances are in Bark, and >= 0.

    - ``dispersion``: the mean distance of all knots from their centroid.
    - ``contrast``: the mean of 1 / d² over pairs of words, to the power of -1/2. It is 0 if two words are equal.
    - ``human_distance``: with ``data.formants``, the mean distance from a knot to the nearest mean human vowel.
    - ``target_distance``: for single-knot words, the mean distance to the targets in the best one-to-one matching.
    - ``targets_hit``, in [0, 1]: the fraction of targets matched by distinct vowels within ``tolerance``.
    - ``system_found``: 1 if all targets are matched, and 0 otherwise.

    Each value's chance level is its mean over speakers whose free articulators are uniformly random within their range.
    """

    config: DispersionConfig
    needs_turns = True
    per_speaker = True

    def build(self) -> None:
        """Read the human vowels, if ``data.formants`` is set."""
        self._human_means = np.empty((0, 2))
        if path := self.setup.data(human_vowels.SOURCE):
            vowels = human_vowels.read_vowels(path)
            self._human_means = np.array([control_tracks.to_bark(tokens).mean(0) for tokens in vowels.values()])
            checksum = digest({name: tokens.tolist() for name, tokens in vowels.items()})[:12]
            token_count = sum(map(len, vowels.values()))
            self.provenance[human_vowels.SOURCE] = f"{token_count} tokens of {len(vowels)} vowels (checksum {checksum})"

    def skips(self, scene: Scene, split: str) -> str:
        """Also skip a speaker that outputs no control tracks, and multi-knot words if targets are configured."""
        spec = scene.channel.input
        if spec.kind != "tracks":
            return "it requires a speaker that articulates"
        if spec.length > 1 and (self.config.targets or self.config.tolerance != DispersionConfig().tolerance):
            return f"targets and tolerance require speaker.max_length = 1, got {spec.length}"
        return super().skips(scene, split)

    def of_play(self, trial: Trial) -> Mapping[str, Value]:
        """Return the values of `measure_words` for the speaker's words, each with its chance level."""
        if self.skips(trial.scene, trial.split):
            return {}
        _, turns = play_first_turns(trial)
        knots = torch.cat([turn.message.data for turn in turns])
        speaker = trial.scene.agents[turns[0].speaker].speaker
        tract = speaker.tract if isinstance(speaker, Articulator) else VocalTract({}, is_limited=True)
        sample_count = max(CHANCE_KNOT_COUNT // knots.shape[:2].numel(), 1)
        positions = torch.from_numpy(np.random.default_rng(0).random((sample_count, *knots.shape)))
        null_samples = [self.measure_words(words) for words in extract_bark_formants(tract.to_knots(positions))]
        values = self.measure_words(extract_bark_formants(knots))
        chance_levels = {f"{name}_chance": float(np.mean([sample[name] for sample in null_samples])) for name in values}
        return values | chance_levels

    def measure_words(self, words: np.ndarray) -> dict[str, float]:
        """Return the values that apply to ``words``: F1 and F2 in Bark, shape (words, knots, 2)."""
        vowels = words.reshape(-1, 2)
        values = {"dispersion": np.linalg.norm(vowels - vowels.mean(0), axis=1).mean()}
        if len(words) > 1:
            squared = pdist(words.reshape(len(words), -1), "sqeuclidean") / words.shape[1]
            # The mean of 1 / d² is Liljencrants and Lindblom's energy per pair. The power converts it to a distance.
            values["contrast"] = np.mean(1 / squared) ** -0.5 if squared.all() else 0.0
        if len(self._human_means):
            values["human_distance"] = cdist(vowels, self._human_means).min(1).mean()
        if words.shape[1] == 1 and (targets := self.config.targets or get_common_vowel_system(len(words))):
            values |= self._match_targets(cdist(control_tracks.to_bark(np.array(list(targets.values()))), vowels))
        return values

    def _match_targets(self, distances: np.ndarray) -> dict[str, float]:
        """Match targets and vowels one to one, by their ``distances`` in Bark, shape (targets, vowels)."""
        is_within_tolerance = distances <= self.config.tolerance
        hit_count = is_within_tolerance[linear_sum_assignment(is_within_tolerance, maximize=True)].sum()
        hit_rate = hit_count / len(distances)
        mean_distance = distances[linear_sum_assignment(distances)].mean()
        return {"target_distance": mean_distance, "targets_hit": hit_rate, "system_found": float(hit_rate == 1)}
