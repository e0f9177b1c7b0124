"""Samples and plays the rounds of an evaluation, so that each meaning of a split has equal weight."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from emergent.config.schema import EvaluationSettings
from emergent.evaluation.sizing import get_batch_shape
from emergent.interfaces.game import Game
from emergent.interfaces.records.rounds import Rounds
from emergent.rollout.play import MessageTransform
from emergent.rollout.scene import Scene
from emergent.runtime.random_streams import Key, make_key
from emergent.runtime.torch_state import use_global_seed

MAX_LISTED = 10_000
"""A split with more meanings than this is sampled instead of enumerated, and so is its language."""
BLOCK_ROUNDS = 4096
"""The approximate number of rounds in a block. Each block is drawn with a separate random key."""
MAX_CASTS = 16
"""The maximum number of a population's casts that `Sampler.rounds` plays."""


@dataclass
class Sampler:
    """Plays the agents of one condition on one split. Each method starts from the same state of the random streams."""

    scene: Scene
    """The game, agents and channels of the condition."""
    split: str
    """The name of the split whose meanings are played."""
    settings: EvaluationSettings = field(default_factory=EvaluationSettings)
    """The minimum number of rounds, and the target standard error."""
    seed: int = 0
    """Seeds all random streams."""
    max_listed: int = MAX_LISTED
    """The size of the largest split that is enumerated instead of sampled."""
    _block_key: int | None = field(default=None, init=False, repr=False, compare=False)
    """The key of the block that `draw` last started. None before the first one, and after `restart`."""

    def restart(self) -> None:
        """Put the agents in evaluation mode, and reset every random stream."""
        get_batch_shape(self.scene, self.split)  # Its first call plays rounds, which must not advance the new streams.
        self.scene.set_mode(training=False)
        self.scene.start_streams(self.key(self.seed, 0))
        self._block_key = None

    def key(self, seed: int, block: int) -> int:
        """Return the random key of the block with index ``block``, for a run with this ``seed``."""
        return make_key(seed, "evaluation", self.split, block)

    @cached_property
    def listed(self) -> Tensor | None:
        """The split's meanings (count, attributes), or None if it lists none or more than ``max_listed``."""
        meanings = self.scene.game.splits[self.split]
        if meanings is None or len(meanings) > self.max_listed:
            return None
        return meanings.to(self.scene.game.device)

    @cached_property
    def meanings(self) -> Tensor:
        """The `listed` meanings (count, attributes), or else the distinct ones among `MAX_LISTED` samples."""
        if self.listed is not None:
            return self.listed
        self.restart()
        with use_global_seed(self.seed, self.scene.game.device):
            return self._sample_uniformly(MAX_LISTED).unique(dim=0)

    @property
    def batch_size(self) -> int:
        """The number of rounds that `play` plays at once. It is a multiple of the game's ``group_size``."""
        return get_batch_shape(self.scene, self.split).batch_size

    @property
    def turns(self) -> int:
        """The number of messages in a round."""
        return get_batch_shape(self.scene, self.split).turn_count

    @property
    def min_rounds(self) -> int:
        """The larger of ``settings.min_rounds`` and ``game.min_rounds``.

        ``game.min_rounds`` is ignored if a channel stage changes `Spec.kind`, as a voice does, since that is slow.
        """
        stages = (stage for channel in self.scene.channels.values() for stage in channel.stages.values())
        is_expensive = any(stage.output.kind != stage.input.kind for stage in stages)
        return max(self.settings.min_rounds, 0 if is_expensive else self.scene.game.min_rounds)

    def rounds(self, count: int | None = None, tamper: MessageTransform | None = None) -> Iterator[Rounds]:
        """Yield batches of rounds in random order, divided among at most `MAX_CASTS` casts.

        Args:
            count: The minimum total number of rounds. The default is `min_rounds`.
            tamper: Is applied to each message before the channel.
        """
        casts = self.scene.casts[:: math.ceil(len(self.scene.casts) / MAX_CASTS)]
        rounds_per_cast, block_index = math.ceil((count or self.min_rounds) / len(casts)), 0
        for cast in casts:
            sampler, played_count = replace(self, scene=self.scene.recast(cast)), 0
            while played_count < rounds_per_cast:
                sampler.restart()
                key = self.key(self.seed, block_index)
                with use_global_seed(key, self.scene.game.device):
                    meanings, _ = sampler.draw(key, rounds_per_cast)
                yield from sampler.play(meanings, tamper)
                played_count += len(meanings)
                block_index += 1

    def draw(self, key: Key, wanted: int) -> tuple[Tensor, Tensor | None]:
        """Seed the random streams, and draw one block of meanings.

        `listed` meanings are drawn in complete shuffled passes, so that each has equal weight.

        Args:
            key: The random key of the block.
            wanted: The requested number of rounds. It is capped at `BLOCK_ROUNDS`, and rounded up to complete passes
                and groups.

        Returns:
            The meanings (rounds, attributes), and the index in `listed` of each, shape (passes, listed). The indices
            are None if the split is sampled, or if the game plays groups.
        """
        self.scene.start_streams(key)
        self._block_key = key if isinstance(key, int) else None  # A pack's tensor key cannot seed a generator.
        game, count = self.scene.game, min(wanted, BLOCK_ROUNDS)
        if self.listed is None:
            return self._sample_uniformly(round_up_to_groups(count, game)), None
        size = len(self.listed)
        order = game.rand(math.ceil(count / size), size).argsort(dim=1, stable=True)
        if game.group_size == 1:
            return self.listed[order.flatten()], order
        padding = order[:, : round_up_to_groups(size, game) - size]  # The last group repeats the start of its pass.
        return self.listed[torch.cat([order, padding], 1).flatten()], None

    def _sample_uniformly(self, count: int) -> Tensor:
        """Sample meanings. Those of a listed split are equally likely, even if the game trains on some more often."""
        game = self.scene.game
        if game.splits[self.split] is None:
            return game.sample(self.split, count)
        return Game.sample(game, self.split, count)

    def play(self, meanings: Tensor, tamper: MessageTransform | None = None) -> Iterator[Rounds]:
        """Yield batches with one round per meaning, continuing from the current state of the random streams.

        The global generators of torch, NumPy and Python get a different seed in every batch of every block.

        Args:
            meanings: Shape (rounds, attributes). The number of rounds must be a multiple of the game's ``group_size``.
            tamper: Is applied to each message before the channel.
        """
        block_key = self._block_key or self.key(self.seed, 0)
        for index, batch in enumerate(meanings.split(self.batch_size)):
            with torch.no_grad(), use_global_seed(make_key(block_key, "batch", index), self.scene.game.device):
                rounds = self.scene.play(batch, self.split, tamper)
            yield rounds


def round_up_to_groups(count: int, game: Game) -> int:
    """Return the smallest multiple of ``game.group_size`` that is at least ``count``."""
    return math.ceil(count / game.group_size) * game.group_size
