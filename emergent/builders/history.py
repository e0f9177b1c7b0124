"""Records the training data of agents across stages and runs, so that none of it is evaluated as held-out data."""

from dataclasses import dataclass, field
from typing import Any

from emergent.base.config import AnyDict
from emergent.base.errors import DataLeakError
from emergent.builders.leakage import describe_training_data, has_leak
from emergent.interfaces.game import Game
from emergent.rollout.scene import Cast, Scene


@dataclass
class History:
    """The data that agents have been trained on. Checkpoints store the fields by name, so a new one needs a default."""

    marks: dict[str, list[Any]] = field(default_factory=dict)
    """The training-data identifiers of all plugins, from `Plugin.trains_on`."""
    games: list[AnyDict] = field(default_factory=list)
    """For each game, the record from `describe_training_data`."""
    played_casts: list[Cast] | None = None
    """The casts that have played in training. None for a checkpoint that does not record them."""

    @staticmethod
    def from_scene(scene: Scene) -> History:
        """Return the history that training in ``scene`` adds."""
        history = History(games=[describe_training_data(scene.game)])
        for component in scene.components().values():
            history.add(History(component.trains_on))
        return history

    @staticmethod
    def from_checkpoint(checkpoint: AnyDict) -> History:
        """Return the history in the checkpoint of a finished stage. It is empty if the checkpoint has none."""
        return History(**checkpoint.get("history", {}))

    def add(self, other: History) -> None:
        """Add the training data of ``other``. Its ``played_casts`` name other agents, and are not added."""
        for name, identifiers in other.marks.items():
            existing = set(map(repr, self.marks.setdefault(name, [])))
            self.marks[name] += [identifier for identifier in identifiers if repr(identifier) not in existing]
        self.games += other.games

    def validate_no_leak(self, condition: str, game: Game, splits: list[str] | None) -> None:
        """Raise `DataLeakError` if a held-out split of a condition's ``game`` contains training data.

        ``splits`` names the splits to check. None checks all.
        """
        for split in game.splits:
            if split in ("train", "all") or (splits is not None and split not in splits):
                continue
            if any(has_leak(record, game, split) for record in self.games):
                raise DataLeakError(
                    f"conditions.{condition}: the held-out split '{split}' contains data that the agents were trained "
                    f"on; use the same split settings as in training, or remove '{split}' from evaluation.splits",
                    f"conditions.{condition}",
                )
