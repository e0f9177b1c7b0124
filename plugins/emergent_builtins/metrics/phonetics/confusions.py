"""The listener's confusion matrix, and its correlation with a reference matrix.

The reference, in ``data.confusions``, is typically from a human identification test such as Miller and Nicely (1955).
"""

import itertools
import math
from collections.abc import Mapping

import numpy as np
from pydantic import Field

from emergent import (
    Config,
    DataError,
    Game,
    Matrix,
    Metric,
    Scene,
    Trial,
    Undefined,
    UnknownNameError,
    Value,
    digest,
    suggest,
)
from emergent_builtins.metrics.chance import compute_p_value, generate_permutations, summarize_chance
from emergent_builtins.metrics.phonetics.confusion_tables import read_confusion_table

MAX_VALUES = 300


class ConfusionsConfig(Config):
    """The settings of the metric ``confusions``."""

    attribute: str = ""
    """The attribute whose values label the confusion matrix. By default, the first."""
    splits: list[str] = Field(["train"])
    """The splits to evaluate."""
    rounds: int = Field(5000, ge=1, le=10**7)
    """The minimum number of rounds per condition."""
    shuffles: int = Field(999, ge=1, le=100_000)
    """The number of random permutations of the labels, for the chance level and the p-value. If fewer permutations
    exist, all of them are used."""


class Confusions(Metric):
    """``confusions`` is the matrix of p(response | target) over the values of one attribute.

    A reference matrix adds:

    - ``errors`` and ``given_errors``: the listener's matrix and the reference, without their diagonals.
    - ``given_accuracy``, in [0, 1]: the mean of the reference's diagonal.
    - ``error_correlation``, in [-1, 1]: Pearson's correlation between the off-diagonal entries of the two matrices.
      Its chance level and the one-sided ``error_correlation_p`` come from permuting the labels.
    """

    config: ConfusionsConfig

    def build(self) -> None:
        """Read the reference matrix, if ``data.confusions`` is set."""
        self._reference_path = self.setup.data("confusions")
        self._reference = read_confusion_table(self._reference_path) if self._reference_path else {}
        if self._reference:
            self.provenance["confusions"] = f"{len(self._reference)} values (checksum {digest(self._reference)[:12]})"
        else:
            self.ignored["shuffles"] = "there is no reference matrix to compare with; set data.confusions"

    def skips(self, scene: Scene, split: str) -> str:
        """Also skip a game in which no role predicts the attributes, or whose attribute has too many values."""
        if not _find_predicting_role(scene.game):
            return "it requires a listener that names the attributes"
        name, labels = self._get_attribute(scene.game)
        if len(labels) > MAX_VALUES:
            return f"it requires an attribute of at most {MAX_VALUES} values, but '{name}' has {len(labels)}"
        return super().skips(scene, split)

    def _get_attribute(self, game: Game) -> tuple[str, list[str]]:
        """Return the attribute's name and values, after checking them against the labels of the reference."""
        name = self.config.attribute or next(iter(game.attributes))
        key = "metrics.confusions.attribute"
        if name not in game.attributes:
            raise UnknownNameError(f"{key}: the game has no attribute '{name}'; {suggest(name, game.attributes)}", key)
        labels = game.attributes[name]
        if self._reference and (unmatched := set(self._reference) ^ set(labels)):
            raise DataError(
                f"{self._reference_path} and the attribute '{name}' must have the same values, but only one of them "
                f"has '{min(unmatched)}'; rename or remove it, or set {key}",
                "data.confusions",
            )
        return name, labels

    def of_play(self, trial: Trial) -> Mapping[str, Value]:
        """Return ``confusions`` and, if there is a reference matrix, the comparison with it."""
        if self.skips(trial.scene, trial.split):
            return {}
        game = trial.scene.game
        name, labels = self._get_attribute(game)
        slot, counts = list(game.attributes).index(name), np.zeros((len(labels), len(labels)))
        for rounds in trial.rounds(self.config.rounds):
            answer = rounds.final_answer(_find_predicting_role(game))
            if answer is None or answer.target is None:
                return {"confusions": Undefined("the game defines no target for the listener's answer")}
            np.add.at(counts, (answer.target[:, slot].tolist(), answer.choice[:, slot].tolist()), 1)
        observed = _normalize_rows(counts)
        values: dict[str, Value] = {"confusions": _build_matrix(observed, name, labels)}
        if not self._reference:
            return values
        reference_counts = [[self._reference[target][response] for response in labels] for target in labels]
        reference = _normalize_rows(np.array(reference_counts))
        diagonal_mask = np.where(np.eye(len(labels)), np.nan, 1)
        values["errors"] = _build_matrix(observed * diagonal_mask, name, labels)
        values["given_errors"] = _build_matrix(reference * diagonal_mask, name, labels)
        values["given_accuracy"] = float(reference.diagonal().mean())
        return values | self._correlate_errors(observed, reference)

    def _correlate_errors(self, observed: np.ndarray, reference: np.ndarray) -> dict[str, Value]:
        """Correlate the off-diagonal entries. The diagonal is excluded, since it would dominate the correlation."""
        label_count = len(observed)
        is_error = ~np.eye(label_count, dtype=bool)
        if np.isnan(observed).any():
            return {"error_correlation": Undefined("a value of the attribute is never the target in this split")}
        if not np.ptp(observed[is_error]) or not np.ptp(reference[is_error]):
            return {
                "error_correlation": Undefined("one of the matrices has no errors, or the same rate for all errors")
            }

        def compute_correlation(permutation: np.ndarray) -> float:
            return float(np.corrcoef(observed[np.ix_(permutation, permutation)][is_error], reference[is_error])[0, 1])

        correlation = compute_correlation(np.arange(label_count))
        if math.factorial(label_count) <= self.config.shuffles + 1:
            all_permutations = map(np.array, itertools.permutations(range(label_count)))
            null_values = list(map(compute_correlation, all_permutations))
            test_values = null_values[1:]  # The first is the identity, which `compute_p_value` counts itself.
        else:
            null_values = list(map(compute_correlation, generate_permutations(label_count, self.config.shuffles)))
            test_values = null_values
        p_value = compute_p_value(correlation, np.array(test_values))
        values: dict[str, Value] = {"error_correlation": correlation, "error_correlation_p": p_value}
        return values | summarize_chance("error_correlation", null_values)


def _find_predicting_role(game: Game) -> str | None:
    """Return the first role whose answer is one value for every attribute."""
    value_counts = tuple(map(len, game.attributes.values()))
    for name, role in game.roles.items():
        if role.answers and role.answers.kind == "attributes" and role.answers.values == value_counts:
            return name
    return None


def _normalize_rows(counts: np.ndarray) -> np.ndarray:
    """Divide each row by its sum. An all-zero row becomes NaN."""
    totals = counts.sum(1, keepdims=True)
    return counts / np.where(totals > 0, totals, np.nan)


def _build_matrix(probabilities: np.ndarray, attribute: str, labels: list[str]) -> Matrix:
    cells = [[None if np.isnan(value) else value for value in row] for row in probabilities.tolist()]
    return Matrix(labels, labels, cells, f"{attribute} meant", "named")
