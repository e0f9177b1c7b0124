"""Samples other images of a split: from all classes, from a target's class, or from the other classes."""

import torch
from torch import Tensor

from emergent import Game


def sample_without_replacement(game: Game, totals: Tensor, count: int) -> Tensor:
    """Sample distinct integers below each of ``totals`` (batch,), shape (batch, count), by Floyd's algorithm.

    All sets, and all orders of a set, are equally likely.
    """
    samples = totals.new_zeros(len(totals), 0)
    for remaining in range(count, 0, -1):
        maximum = (totals - remaining)[:, None]
        draw = game.randint(maximum + 1, len(totals), 1)
        samples = torch.cat([samples, torch.where((samples == draw).any(1, keepdim=True), maximum, draw)], 1)
    return samples.gather(1, game.rand(*samples.shape).argsort(1))


class ClassSampler:
    """Samples from the meanings of one split, which it keeps sorted by class.

    Each method takes ``targets`` (batch, attributes), and returns distinct meanings other than the target, shape
    (batch, count, attributes).

    Args:
        meanings: The split, shape (size, attributes).
        classes: The class index of every image in the dataset, shape (images,).

    Attributes:
        class_sizes: The number of the split's images in each class, shape (classes,).
    """

    def __init__(self, meanings: Tensor, classes: Tensor) -> None:
        self.classes = classes
        sorted_classes, order = classes[meanings[:, 0]].sort(stable=True)
        self.meanings = meanings[order]
        self.class_sizes = sorted_classes.bincount(minlength=int(classes.max()) + 1)
        self.class_starts = self.class_sizes.cumsum(0) - self.class_sizes
        self.sorted_indices = torch.zeros_like(classes)
        self.sorted_indices[self.meanings[:, 0]] = torch.arange(len(meanings), device=classes.device)

    def sample_any_class(self, game: Game, targets: Tensor, count: int) -> Tensor:
        """Sample ``count`` other images per target, regardless of class."""
        target_indices = self.sorted_indices[targets[:, 0]]
        indices = sample_without_replacement(game, torch.full_like(target_indices, len(self.meanings) - 1), count)
        return self.meanings[indices + (indices >= target_indices[:, None])]

    def sample_same_class(self, game: Game, targets: Tensor, count: int) -> Tensor:
        """Sample ``count`` other images of each target's class."""
        classes = self.classes[targets[:, 0]]
        offsets = sample_without_replacement(game, self.class_sizes[classes] - 1, count)
        indices = self.class_starts[classes][:, None] + offsets
        return self.meanings[indices + (indices >= self.sorted_indices[targets[:, :1]])]

    def sample_other_classes(self, game: Game, targets: Tensor, count: int) -> Tensor:
        """Sample ``count`` images outside each target's class."""
        classes = self.classes[targets[:, 0]]
        indices = sample_without_replacement(game, len(self.meanings) - self.class_sizes[classes], count)
        is_after_class = indices >= self.class_starts[classes][:, None]
        return self.meanings[indices + is_after_class * self.class_sizes[classes][:, None]]
