"""The distance of a language from the optimal trade-off between complexity and accuracy (Zaslavsky et al., 2018)."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np
from pydantic import Field

from emergent import Config, Language, Metric, Undefined, Value, cached, content_checksum, digest
from emergent_builtins.datasets.colours import (
    CHIPS_FILE,
    SURVEY_HINT,
    TERMS_FILE,
    get_survey_file,
    read_numbered_chips,
    read_survey,
)
from emergent_builtins.metrics.information.optimal_curve import (
    build_gaussian_beliefs,
    compute_accuracy_gap,
    compute_ib_point,
    compute_optimal_curve,
)

MAX_MEANINGS = 1000
"""The time to compute the curve is cubic in the number of meanings."""
HUMAN_VALUE_NAMES = (
    "human_ib_gap",
    "human_ib_gap_greedy",
    "human_ib_complexity",
    "human_ib_complexity_min",
    "human_ib_complexity_max",
)
NO_SURVEY_PROVENANCE = (
    "none, so no human language is measured; "
    f"set data.survey to a folder with the World Color Survey's {TERMS_FILE} and {CHIPS_FILE}"
)
"""Run directories store this text, so changing it would make them mismatch."""
OTHER_CHIPS = Undefined("the meanings are not exactly the survey's colour chips")


class EfficiencyConfig(Config):
    """The settings of the metric ``efficiency``."""

    sigma: float = Field(8.0, gt=0)
    """The standard deviation of each Gaussian belief, in the units of the vectors. 8 suits CIELAB colours."""


class Efficiency(Metric):
    """Reports the values of ``bottleneck`` for a language about vectors, and compares them with the optimal curve.

    ``ib_gap`` is the curve's accuracy at the language's complexity, minus the language's accuracy, in bits. It is 0 for
    an optimal language, and otherwise positive, up to the error of the approximated curve.

    If ``data.survey`` is the directory of the World Color Survey, its languages are evaluated too:

    - ``human_ib_gap``: their median gap. ``human_ib_gap_greedy`` keeps only the most frequent term for each chip.
    - ``human_ib_complexity``: their median complexity. The suffixes ``_min`` and ``_max`` give its range.
    """

    config: EfficiencyConfig
    shareable = True

    def build(self) -> None:
        """Create the ``bottleneck`` metric, and evaluate the survey's languages if ``data.survey`` is set."""
        self._bottleneck = self.child("metric", {"type": "bottleneck", "sigma": self.config.sigma})
        self.provenance["survey"] = NO_SURVEY_PROVENANCE
        self._survey_points: np.ndarray | None = None
        if directory := self.setup.data("survey"):
            file_checksums = [content_checksum(get_survey_file(directory, name)) for name in (CHIPS_FILE, TERMS_FILE)]
            checksum = digest(file_checksums)[:12]
            self.provenance["survey"] = f"the World Color Survey (checksum {checksum})"
            self._chips = self.setup.shared(("chips", checksum), lambda: read_numbered_chips(directory / CHIPS_FILE)[0])
            self._survey_points = np.load(
                cached("survey", self, lambda file: self._write_survey_points(directory, file))
            )

    def _write_survey_points(self, directory: Path, file: IO[bytes]) -> None:
        colours, term_counts = read_survey(directory)
        beliefs = build_gaussian_beliefs(colours, self.config.sigma)
        points = [
            [compute_ib_point(encoder, beliefs), compute_ib_point(_make_greedy(encoder), beliefs)]
            for encoder in map(_normalize_term_counts, term_counts)
        ]
        np.save(file, points)

    def get_curve(self, vectors: np.ndarray) -> np.ndarray:
        """Return `compute_optimal_curve` for the meanings ``vectors``, shape (meanings, features), cached on disk."""
        vectors, sigma = _deduplicate_vectors(vectors), self.config.sigma

        def write_curve(file: IO[bytes]) -> None:
            np.save(file, compute_optimal_curve(build_gaussian_beliefs(vectors.astype(np.float64), sigma)))

        return np.load(cached("curve", (Efficiency(sigma=sigma), digest(vectors.tolist())), write_curve))

    def get_survey_points(self, vectors: np.ndarray) -> np.ndarray | Undefined:
        """Return the (complexity, accuracy) of each survey language, as surveyed and greedy, shape (languages, 2, 2).

        The result is `Undefined` if there is no survey, or if the meanings ``vectors`` are not its colour chips.
        """
        if self._survey_points is None:
            return Undefined(SURVEY_HINT)
        if not np.array_equal(_deduplicate_vectors(vectors), _deduplicate_vectors(self._chips)):
            return OTHER_CHIPS
        return self._survey_points

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return the values of ``bottleneck``, ``ib_gap``, and the ``human_*`` values."""
        values, vectors = dict(self._bottleneck.of_language(language)), language.features
        if vectors is None:
            return values | _mark_undefined("it requires meanings that are feature vectors")
        if len(vectors) > MAX_MEANINGS:
            return values | _mark_undefined(
                f"the curve requires at most {MAX_MEANINGS:,} meanings, got {len(vectors):,}"
            )
        if language.frequencies is not None or len(_deduplicate_vectors(vectors)) < len(vectors):
            return values | _mark_undefined("the curve requires distinct meanings of equal frequency")
        if isinstance(complexity := values["ib_complexity"], Undefined):
            return values | _mark_undefined(complexity.reason)
        curve = self.get_curve(vectors)
        values["ib_gap"] = compute_accuracy_gap(curve, complexity, values["ib_accuracy"])
        if isinstance(survey_points := self.get_survey_points(vectors), Undefined):
            return values | dict.fromkeys(HUMAN_VALUE_NAMES, survey_points)
        gaps = [
            [compute_accuracy_gap(curve, *surveyed), compute_accuracy_gap(curve, *greedy)]
            for surveyed, greedy in survey_points
        ]
        complexities = survey_points[:, 0, 0]
        statistics = [*np.median(gaps, axis=0), np.median(complexities), complexities.min(), complexities.max()]
        return values | dict(zip(HUMAN_VALUE_NAMES, map(float, statistics)))


def _mark_undefined(reason: str) -> dict[str, Value]:
    return dict.fromkeys(["ib_gap", *HUMAN_VALUE_NAMES], Undefined(reason))


def _deduplicate_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return the sorted distinct rows in float32, which is the precision of a game's features."""
    return np.unique(vectors.astype(np.float32), axis=0)


def _normalize_term_counts(counts: np.ndarray) -> np.ndarray:
    """Return p(term | chip), shape (chips, terms). A chip that no speaker named gets the marginal distribution."""
    counts = np.where(counts.any(1, keepdims=True), counts, counts.sum(0))
    return counts / counts.sum(1, keepdims=True)


def _make_greedy(encoder: np.ndarray) -> np.ndarray:
    """Keep only the most probable term for each chip, as an agent does in evaluation."""
    return np.eye(encoder.shape[1])[encoder.argmax(1)]
