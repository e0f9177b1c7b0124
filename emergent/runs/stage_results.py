"""Evaluates the finished stages of a run that is being executed, and writes its log and output files."""

from typing import Any

from emergent.base.atomic_io import write_csv
from emergent.base.config import AnyDict
from emergent.base.errors import UserError
from emergent.builders.plan import Plan
from emergent.evaluation.lexicons import write_speaker_lexicons
from emergent.evaluation.results import Accuracies, Result, evaluate_stage
from emergent.evaluation.trial import Trial
from emergent.migrations.checkpoints import get_embedded_results
from emergent.runs.outputs import describe_outputs
from emergent.runs.results import write_results
from emergent.runs.run_metadata import RunMetadata
from emergent.runs.stage_checkpoints import StageCheckpoints


class StageResults:
    """Collects the log and the results of one run. Pass each ``index`` in order, after `StageCheckpoints.restore`."""

    def __init__(self, plan: Plan, metadata: RunMetadata, checkpoints: StageCheckpoints, dispatcher: Any) -> None:
        self._plan, self._metadata, self._checkpoints, self._dispatcher = plan, metadata, checkpoints, dispatcher
        self._directory = metadata.directory
        self._results: list[Result] = []
        self._logs: dict[str, list[AnyDict]] = {}

    def write_log(self, index: int) -> None:
        """Write ``log.csv`` up to the end of a stage. The log of an extension replaces that of its stage."""
        self._logs[self._checkpoints.get_stage(index).name] = self._checkpoints.get_finished(index)["log"]
        rows = [
            (stage_name, entry["step"], metric, value)
            for stage_name, log in self._logs.items()
            for entry in log
            for metric, value in entry.items()
            if metric != "step"
        ]
        if "log.csv" in (outputs := self._metadata.info.get("outputs", {})):
            # The recorded size is invalid until `write_outputs`, since the log of the first stages is shorter.
            self._metadata.update(outputs={name: entry for name, entry in outputs.items() if name != "log.csv"})
        write_csv(self._directory.path / "log.csv", ["stage", "step", "metric", "value"], rows)

    def load_cached(self, index: int) -> list[Result] | None:
        """Return the stored results of a stage, or None if they are missing or damaged."""
        try:
            rows = self._directory.read_json(self._checkpoints.get_results_name(index))
        except UserError, FileNotFoundError:
            rows = get_embedded_results(self._checkpoints.get_finished(index))
        return None if rows is None else [Result(*row) for row in rows]

    def evaluate(self, index: int, accuracies: Accuracies | None = None) -> None:
        """Collect the results of a stage: the stored ones, or else new ones, which are then stored.

        ``accuracies`` are those that a pack has already measured.
        """
        results = self.load_cached(index)
        if results is None:
            results = evaluate_stage(
                self._metadata.labels[index],
                self._checkpoints.get_stage(index).conditions,
                self._plan.metrics,
                self._plan.outline.evaluation,
                self._plan.settings.seed,
                self._dispatcher,
                accuracies,
            )
            self._directory.write_json(self._checkpoints.get_results_name(index), results)
        self._results += results

    def write_outputs(self) -> None:
        """Write the lexicons and the results, and then their checksums to ``run.json``, which completes the run."""
        scene, path = self._plan.stages[-1].validation, self._directory.path
        trial = Trial.of_everything(scene, self._plan.settings.seed)
        speaker_names = write_speaker_lexicons(trial, path / "lexicons")
        language = trial.language
        language.write_csv(path / "lexicon.csv")
        language.write_corpus(path / "corpus.jsonl")
        write_results(self._directory, self._results)
        lexicon_info = {
            "symbols": list(language.symbols),
            "identifiers": list(scene.game.identifiers),
            "needs_game": language.features is not None or language.frequencies is not None,
            "speakers": speaker_names,
        }
        outputs = describe_outputs(self._directory)
        self._metadata.update(stages=self._metadata.labels, lexicon=lexicon_info, outputs=outputs)
