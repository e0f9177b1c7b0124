"""Finds which role speaks first in a game, and what it sees, without any agent or channel."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from emergent.interfaces.game import Game
from emergent.interfaces.team_game import TeamGame
from emergent.rollout.play import Play
from emergent.rollout.player import ObservationInput


class _FirstMoveReached(Exception):
    """Aborts `Game.play`. Its arguments are the result of `find_first_move`."""


class _AbortingPlay(Play):
    """Raises `_FirstMoveReached` at the game's first move."""

    def say(self, speaker: str, listener: str | Sequence[str], meanings: ObservationInput | None = None) -> Any:
        """Abort with the speaker's role and observation."""
        raise _FirstMoveReached(speaker, meanings)

    def _get_player(self, role: str) -> Any:
        raise _FirstMoveReached("", None)

    def reward(self, agent: str, amount: Tensor) -> None:
        """Ignore the reward, which is not a move."""


def find_first_move(game: Game, meanings: Tensor, split: str) -> tuple[str, ObservationInput | None]:
    """Return the role and the observation of the game's first move, or ``("", None)`` if that is not `Play.say`.

    Args:
        game: The game to start.
        meanings: Shape (batch, attributes).
        split: The split to pass to `Game.play`.
    """
    if isinstance(game, TeamGame):
        return "", None
    try:
        game.play(_AbortingPlay({}, meanings, game.group_size, None), meanings, split)
    except _FirstMoveReached as first_move:
        return first_move.args
    return "", None
