"""Navigation: the speaker sees a goal in a grid with walls and sends one message. The listener moves to the goal.

The listener starts on any other square. It sees the walls around it but never the goal, and learns from reward alone.
A meaning is the goal's row and column. The score is 1 if the listener reaches the goal within the move limit.
"""

import torch
from pydantic import Field
from torch import Tensor

from emergent import Config, Game, Play, Role, Spec
from emergent_builtins.games.maze import MOVES, Maze

FOUR_ROOMS = """\
...#...
.......
...#...
#.###.#
...#...
.......
...#...
"""


class NavigationConfig(Config):
    """The settings of `NavigationGame`."""

    map: str = FOUR_ROOMS
    """The map: one line per row, with . for floor and # for a wall. Walls surround it."""
    moves: int | None = Field(None, ge=1, le=1000)
    """The maximum number of moves per episode. The default is the longest shortest path plus 2."""
    sight: int = Field(2, ge=1, le=50)
    """The number of squares that the listener sees in each direction."""
    remembers: bool = False
    """The listener carries a learned recurrent state between moves. It needs one if several squares look the same."""
    move_cost: float = Field(0.03, ge=0)
    """The reward that is subtracted for each move. Reaching the goal gives a reward of 1."""
    shaping: float = Field(0.0, ge=0)
    """The reward that is added for each move towards the goal, and subtracted for each move away from it."""
    muted: bool = False
    """A control: the speaker speaks without seeing the goal."""


class NavigationGame(Game):
    """An episodic game in which the listener follows the speaker's message through a `Maze`."""

    config: NavigationConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Parse the map. Every floor square is a meaning, and none is held out."""
        self.maze = Maze(self.config.map, self.config.sight)
        self.max_moves = self.config.moves or int(self.maze.distances.max()) + 2
        self.attributes = {
            name: [str(index + 1) for index in range(count)]
            for name, count in zip(("row", "column"), self.maze.walls.shape)
        }
        self.splits = dict.fromkeys(["train", "all"], self.maze.squares.to(self.device))

    @property
    def roles(self) -> dict[str, Role]:
        """The speaker, and a listener that sees the nearby walls and chooses moves."""
        view_spec = Spec(kind="vectors", size=self.maze.views.shape[1])
        action_spec = Spec(kind="actions", size=len(MOVES), labels=tuple(MOVES))
        return super().roles | {"listener": Role(view_spec, "speaker", action_spec, self.config.remembers)}

    def play(self, play: Play, meanings: Tensor, split: str) -> Tensor:
        """Play one episode per goal, and return 1 where the listener arrives and 0 elsewhere, shape (batch,)."""
        config, maze, position_count = self.config, self.maze, len(self.maze.squares)
        play.say("speaker", "listener", meanings * (not config.muted))
        goal = maze.positions[meanings[:, 0], meanings[:, 1]]
        position = (goal + 1 + self.randint(position_count - 1, len(goal))) % position_count
        shortest_distance, move_count = maze.distances[position, goal], torch.zeros_like(goal)
        for _ in range(self.max_moves):
            is_active, previous_distance = position != goal, maze.distances[position, goal]
            move = play.act("listener", sees=maze.views[position], active=is_active)
            position = torch.where(is_active, maze(position, move), position)
            progress = previous_distance - maze.distances[position, goal]
            reward = (position == goal).float() + config.shaping * progress - config.move_cost
            play.reward("listener", is_active * reward)
            move_count = move_count + is_active
        success = (position == goal).float()
        play.log("moves", move_count)
        # Success weighted by path length, SPL (Anderson et al., 2018).
        play.log("path_efficiency", success * shortest_distance / move_count)
        return success

    def facts(self, split: str, message: Spec) -> dict[str, float]:
        """Return the upper bounds on the success rate, with and without a message.

        Without a message, the listener can at best visit a new square with every move.
        """
        distances = self.maze.distances
        mean_reachable = float(((distances > 0) & (distances <= self.max_moves)).sum()) / len(distances)
        goal_count = len(distances) - 1
        return {
            "ceiling": mean_reachable / goal_count,
            "muted_ceiling": min(self.max_moves, mean_reachable) / goal_count,
        }

    def explain_facts(self) -> dict[str, str]:
        """Return the report's explanation of each of `facts`."""
        return {
            "muted_ceiling": "The muted ceiling bounds a listener that is told nothing: a new square with every move.",
            "ceiling": "The ceiling is the fraction of episodes whose goal can be reached in time.",
        }
