"""Writes the lexicon of each speaker of a population."""

from pathlib import Path

from emergent.evaluation.trial import Trial


def write_speaker_lexicons(trial: Trial, directory: Path) -> list[str]:
    """Write ``directory/NAME.csv`` for each speaker of a population, and nothing for a single speaker.

    Returns:
        The names, as in `Trial.split_by_speaker`. `Trial.language` is the language of the first.
    """
    speaker_trials = trial.split_by_speaker()
    if len(speaker_trials) > 1:
        for name, speaker_trial in speaker_trials.items():
            speaker_trial.language.write_csv(directory / f"{name}.csv")
    return list(speaker_trials)
