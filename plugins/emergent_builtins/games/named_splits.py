"""The base class of games over the user's files, in which names such as train, val and test determine the splits."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from emergent import ConfigError, DataError, UserError, digest
from emergent_builtins.datasets.splits.split_names import Location, infer_split
from emergent_builtins.games.sampling import grid
from emergent_builtins.games.world import ALL_SPLIT_REASON, World, WorldConfig

SPLIT_NAMES = ("train", "validation", "test")
RANDOM_SPLIT_HINT = "or set named_splits = false to split at random"


class FileWorldConfig(WorldConfig):
    """The settings of `FileWorld`."""

    named_splits: bool = True
    """Directories, files and arrays named train, val or test form those splits. If false, the split is random."""


class FileWorld(World):
    """A `World` whose objects are read from files, which may already be partitioned into splits."""

    config: FileWorldConfig

    def split_by_names(self, meanings: Tensor, object_indices: np.ndarray, locations: Sequence[Location]) -> None:
        """Set ``splits`` from the names in the data. A held-out split that the data lacks is sampled from ``train``.

        Args:
            meanings: One meaning per distinct object, shape (objects, attributes).
            object_indices: For each entry of the data, its row in ``meanings``, shape (entries,).
            locations: For each entry of the data, the names of its directories, file and array.

        Raises:
            DataError: The names are incomplete, or a split has only duplicates of earlier splits.
            ConfigError: The names conflict with ``split = "rounds"``.
        """
        self.divide(meanings)
        config = self.config
        location_splits = {location: infer_split(location) for location in dict.fromkeys(locations)}
        if config.split == "all":
            self.ignored["named_splits"] = ALL_SPLIT_REASON
        if not config.named_splits or config.split == "all" or not any(location_splits.values()):
            return
        self._validate_split_names(location_splits)

        # An object that occurs in several splits is assigned to the earliest, so that no training object is tested.
        location_ranks = {location: SPLIT_NAMES.index(split) for location, split in location_splits.items()}
        object_ranks = np.full(len(meanings), len(SPLIT_NAMES))
        np.minimum.at(object_ranks, object_indices, [location_ranks[location] for location in locations])
        meanings = meanings.to(self.setup.device)
        named_splits = {
            name: meanings[torch.from_numpy(object_ranks == rank)]
            for rank, name in enumerate(SPLIT_NAMES)
            if rank in location_ranks.values()
        }
        for name, rows in named_splits.items():
            if not len(rows):
                raise DataError(
                    f"every object in split '{name}' duplicates one in an earlier split; "
                    f"add distinct objects, {RANDOM_SPLIT_HINT}",
                    "named_splits",
                )

        fractions = {"validation": config.validation, "test": config.test}
        for name in fractions.keys() & named_splits.keys():
            fractions[name] = 0
            self.ignored[name] = f"the names in the data determine split '{name}'"
        if not any(fractions.values()):
            self.ignored["split_seed"] = "the names in the data determine every split"
        splits = named_splits | grid.split_randomly(
            named_splits["train"], fractions["validation"], fractions["test"], config.split_seed
        )
        self.splits = {name: splits[name] for name in SPLIT_NAMES if name in splits}
        self.splits["all"] = meanings
        counts = ", ".join(f"{len(rows)} in {name}" for name, rows in named_splits.items())
        self.provenance["named splits"] = f"{counts} (checksum {digest(object_ranks.tolist())[:12]})"

    def validate_object_count(self, data_summary: str) -> None:
        """Call `check_distractors`, and add ``data_summary`` to its error, since deduplication may explain it."""
        try:
            self.check_distractors()
        except UserError as error:
            raise error.with_message(f'{error}, or set split = "all". The data contains {data_summary}') from None

    def _validate_split_names(self, location_splits: dict[Location, str | None]) -> None:
        if unnamed := ["/".join(location) for location, split in location_splits.items() if split is None]:
            raise DataError(
                f"some of the data is named train, val or test, but {unnamed[0]} is not; "
                f"rename it, {RANDOM_SPLIT_HINT}",
                "named_splits",
            )
        if "train" not in location_splits.values():
            raise DataError(
                f"all of the data is named val or test; add data named train, {RANDOM_SPLIT_HINT}", "named_splits"
            )
        if self.config.split == "rounds":
            raise ConfigError(
                'split = "rounds" would train on the objects named val or test; '
                'set split = "random", or named_splits = false',
                "split",
            )
