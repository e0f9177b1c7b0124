"""Reads a run's language as the run measured it: the lexicon, with the frequencies and features of its game."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from emergent.base.config import AnyDict
from emergent.base.errors import RunMismatchError, UserError
from emergent.migrations.run_directories import get_lexicon_info
from emergent.readers.languages.sources import Source
from emergent.readers.tables.cells import to_text
from emergent.readers.tables.columns import Columns
from emergent.runs.directory import OutputDirectory
from emergent.runs.outputs import validate_file_size


def read_metric_settings(path: Path) -> dict[str, AnyDict]:
    """Return the settings of a run's metrics by plugin type, or ``{}`` if ``path`` is not a run directory."""
    if not (path / "run.json").is_file():
        return {}
    configs = OutputDirectory(path).read_info()["experiment"].get("metrics", {}).values()
    return {config["type"]: config for config in configs if isinstance(config, dict) and "type" in config}


def list_speakers(path: Path) -> list[str]:
    """Return the speakers whose lexicons a run directory holds, or ``[]`` if ``path`` is not a run directory."""
    if not (path / "run.json").is_file():
        return []
    return OutputDirectory(path).read_info().get("lexicon", {}).get("speakers", [])


def validate_lexicon_size(path: Path, lexicon_file: str) -> None:
    """Raise `RunDirectoryError` if ``path`` is a run directory, and its ``lexicon_file`` is truncated."""
    if (path / "run.json").is_file() and (path / lexicon_file).is_file():
        validate_file_size(OutputDirectory(path), lexicon_file)


def add_run_metadata(path: Path, lexicon: Source) -> Source:
    """Return ``lexicon`` with the meaning columns, vocabulary, frequencies and features of the run in ``path``.

    ``lexicon`` is returned unchanged if ``path`` has no ``run.json``.

    Raises:
        UserError: The run's game is needed, but cannot be rebuilt or no longer matches the lexicon.
    """
    if not (path / "run.json").is_file():
        return lexicon
    info = OutputDirectory(path).read_info()
    metadata = get_lexicon_info(info)
    meaning = lexicon.columns.others(["message", *metadata.get("identifiers", ())])
    source = replace(lexicon, meaning=meaning, symbols=metadata.get("symbols", ()))
    if not metadata["needs_game"]:
        return source
    try:
        return _add_game_metadata(path, source)
    except UserError as error:
        raise error.with_message(
            f"reproducing the run's metrics requires its game, which cannot be built: {str(error).removesuffix('.')}. "
            f"Use emergent eval, or analyze {path / 'lexicon.csv'} to use only its columns",
            key="",
        ) from None


def _add_game_metadata(path: Path, source: Source) -> Source:
    import torch

    from emergent.runs.run import Run

    game, columns = Run(path).game, source.columns
    game_attributes, lexicon_attributes = list(map(to_text, game.attributes)), columns.others(["message"])
    if game_attributes != lexicon_attributes:
        raise RunMismatchError(f"the game has the attributes {game_attributes}, and the lexicon {lexicon_attributes}")
    indices = [_encode_values(columns, name, values) for name, values in game.attributes.items()]
    meanings = torch.from_numpy(np.stack(indices, 1))
    with torch.no_grad():
        frequencies, features = game.frequency_of(meanings), game.features_of(meanings)
    return replace(
        source,
        meaning=columns.others(["message", *game.identifiers]),
        frequencies=None if frequencies is None else frequencies.numpy(),
        features=None if features is None else features.numpy(),
    )


def _encode_values(columns: Columns, name: str, game_values: list[str]) -> np.ndarray:
    """Return the index of each cell of column ``name`` in ``game_values``, shape (rows,)."""
    index_by_value = {to_text(value): index for index, value in enumerate(game_values)}
    cells = columns.cells[columns.find(name)]
    if len(index_by_value) < len(game_values) or not set(cells) <= index_by_value.keys():
        raise RunMismatchError(f"the game's values of '{name}' do not match those of the lexicon")
    return np.array([index_by_value[cell] for cell in cells])
