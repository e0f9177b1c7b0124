"""The base class of speakers that have a table row for every meaning, instead of an encoder."""

import math

import torch
from torch import Tensor, nn

from emergent import IncompatibleComponentsError, Observation, ResourceLimitError, Speaker

MAX_TABLE_SIZE = 10**7


class LookupSpeaker(Speaker):
    """Maps meanings to row indices in row-major order. The buffer ``places`` holds the stride of each attribute."""

    def init_row_index(self, column_count: int) -> int:
        """Create the strides for a table with ``column_count`` columns, and return its row count. Call it in `build`.

        Raises:
            IncompatibleComponentsError: The speaker's input has no attributes, or the game has several speaking roles.
            ResourceLimitError: The table would have more than `MAX_TABLE_SIZE` entries.
        """
        self.ignored["encoder"] = "the speaker looks its messages up in a table"
        name, values, game = self.type_name, self.input.values, self.setup.game
        if not values:
            raise IncompatibleComponentsError(
                f"'{name}' requires meanings with attributes, but the input is {self.input}. Use another speaker.",
                "type",
            )
        row_count = math.prod(values)
        if row_count * column_count > MAX_TABLE_SIZE:
            raise ResourceLimitError(
                f"'{name}' allows {MAX_TABLE_SIZE:,} table entries, but {row_count:,} meanings need "
                f"{row_count * column_count:,}. Use fewer meanings or another speaker.",
                "type",
            )
        speaking_roles = {speaker for role in game.roles.values() for speaker in role.speakers} if game else set()
        if len(speaking_roles) > 1:
            raise IncompatibleComponentsError(
                f"'{name}' requires a game with one speaking role, got {', '.join(sorted(speaking_roles))}. "
                "Use another speaker.",
                "type",
            )
        strides = [math.prod(values[index + 1 :]) for index in range(len(values))]
        self.places = nn.Buffer(torch.tensor(strides), persistent=False)
        return row_count

    def get_row_indices(self, observation: Observation | None) -> Tensor:
        """Return the table row of each round's meaning, shape (batch,)."""
        assert observation
        return (observation.rows * self.places).sum(1)
