"""Compares the rounds per second of images/reference with the same agents, data and training on EGG's core.

Usage: python benchmarks/images_on_egg.py PATH_TO_EGG PATH_TO_IMAGES [--distractors 31] [--steps 100]

Both implementations use one thread, are measured alternately, and are timed in CPU time. The time of emergent includes
validation and checkpoints. EGG runs in two ways: loading each image with torchvision's ToTensor, as its image games do,
and indexing batches from one preloaded tensor, which removes the cost of loading.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import ToTensor

import emergent

BATCH_SIZE, HIDDEN, FILTERS, VOCABULARY, LENGTH, LEARNING_RATE = 640, 64, 32, 16, 12, 8e-3
WARM_UP_STEPS, REPEAT_COUNT = 10, 3


class Stopwatch:
    """Records the CPU time after each step. As a hook, it also stores the scene that EGG's agents must match."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def record_step(self, *_: Any) -> None:
        """Record the current CPU time. The arguments, from EGG's callback, are ignored."""
        self.times.append(time.process_time())

    def compute_throughput(self) -> float:
        """Return the rounds per CPU second after the warm-up."""
        return BATCH_SIZE * (len(self.times) - 1 - WARM_UP_STEPS) / (self.times[-1] - self.times[WARM_UP_STEPS])

    @emergent.hook
    def on_step(self, stage: emergent.Stage) -> None:
        """Record the step, and store the stage's scene."""
        self.record_step()
        self.scene: Any = stage.scene


def build_encoder(side: int, channels: int) -> nn.Module:
    """Return the preset's convolutional encoder, for images whose ``side`` is 28 or 32 pixels."""
    return nn.Sequential(
        nn.Conv2d(channels, FILTERS, 4, 4),
        nn.ReLU(inplace=True),
        nn.Conv2d(FILTERS, FILTERS, 2, 2, padding=1 if side == 28 else 0),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(16 * FILTERS, HIDDEN, bias=False),
        nn.BatchNorm1d(HIDDEN),
    )


class Sender(nn.Module):
    """The preset's speaker, with EGG's interface."""

    def __init__(self, side: int, channels: int) -> None:
        super().__init__()
        self.encoder, self.output = build_encoder(side, channels), nn.Linear(HIDDEN, LENGTH * VOCABULARY)

    def forward(self, images: Tensor, _aux: Any) -> Tensor:
        """Return symbol logits of shape (batch, length, vocabulary)."""
        return self.output(self.encoder(images)).view(-1, LENGTH, VOCABULARY)


class Receiver(nn.Module):
    """The preset's listener, with EGG's interface. The candidates of a round are the images of its group."""

    def __init__(self, side: int, channels: int, group_size: int) -> None:
        super().__init__()
        self.encoder = build_encoder(side, channels)
        self.message_encoder = nn.Linear(LENGTH * VOCABULARY, HIDDEN)
        self.group_size = group_size

    def forward(self, message: Tensor, images: Tensor, _aux: Any) -> Tensor:
        """Return candidate logits of shape (batch, group_size)."""
        message_embeddings = self.message_encoder(message.flatten(1)).view(-1, self.group_size, HIDDEN)
        return (message_embeddings @ self.encoder(images).view(-1, self.group_size, HIDDEN).mT).flatten(0, 1)


def compute_loss(
    _sender_input: Any, _message: Any, _receiver_input: Any, logits: Tensor, *_: Any
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return each round's cross-entropy and accuracy. The target is the round's index within its group."""
    targets = torch.arange(len(logits)) % logits.shape[1]
    return nn.functional.cross_entropy(logits, targets, reduction="none"), {"acc": logits.argmax(1).eq(targets).float()}


class PerImageDataset(Dataset[tuple[Tensor, int, Tensor]]):
    """Converts one image per access, as torchvision's MNIST and CIFAR10 do."""

    def __init__(self, pixels: Tensor) -> None:
        self.pixels, self.transform = pixels.squeeze(3).numpy(), ToTensor()

    def __getitem__(self, index: int) -> tuple[Tensor, int, Tensor]:
        image = self.transform(Image.fromarray(self.pixels[index]))
        return image, 0, image


def iter_batches(pixels: Tensor, order: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield EGG's (sender input, labels, receiver input) for each batch of the indices ``order``."""
    for indices in order.split(BATCH_SIZE):
        images = pixels.index_select(0, indices)
        yield images, indices, images


def measure_egg(scene: Any, steps: int, loads_per_image: bool) -> float:
    """Train the agents of ``scene`` on EGG for ``steps`` steps, and return the rounds per CPU second."""
    from egg import core

    core.init(params=["--no_cuda", "--random_seed=0"])
    pixels = scene.game.image_store.stored_pixels[scene.game.splits["train"][:, 0]]
    _, side, _, channels = pixels.shape
    sender = core.GumbelSoftmaxWrapper(Sender(side, channels), straight_through=True)
    receiver = Receiver(side, channels, scene.game.group_size)
    game = core.SymbolGameGS(sender, receiver, compute_loss, train_logging_strategy=core.LoggingStrategy.minimal())
    sizes = [parameter.numel() for agent in scene.agents.values() for parameter in agent.parameters()]
    assert sizes == [parameter.numel() for parameter in game.parameters()], (
        "the parameter sizes differ from the preset's"
    )
    order = torch.randperm(steps * BATCH_SIZE) % len(pixels)
    data: Any = DataLoader(PerImageDataset(pixels), BATCH_SIZE, sampler=order.tolist())
    if not loads_per_image:
        data = iter_batches(pixels.permute(0, 3, 1, 2).contiguous() / 255, order)
    stopwatch, callback = Stopwatch(), core.Callback()
    callback.on_batch_end = stopwatch.record_step
    core.Trainer(game, torch.optim.Adam(game.parameters(), LEARNING_RATE), data, callbacks=[callback]).train(n_epochs=1)
    return stopwatch.compute_throughput()


def measure_emergent(options: argparse.Namespace, precision: str) -> Stopwatch:
    """Run the preset in ``precision``, and return its stopwatch."""
    experiment = {
        "extends": "images/reference",
        "threads": 1,
        "precision": precision,
        "steps": options.steps,
        "data": {"images": options.images},
        "game": {"distractors": options.distractors},
        "evaluation": {"splits": ["validation"], "standard_error": 0.1},
        "metrics": {"topsim": False},
    }
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as run_directory:
        emergent.run(experiment, out=run_directory, hooks=[stopwatch])
    return stopwatch


def main() -> None:
    """Print the median, minimum and maximum throughput of each implementation."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("egg", help="a checkout of facebookresearch/EGG")
    parser.add_argument("images", help="the images, in any format of data.images")
    parser.add_argument("--distractors", type=int, default=31)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    sys.path.insert(0, options.egg)
    torch.set_num_threads(1)
    rates: dict[str, list[float]] = {}
    for _ in range(REPEAT_COUNT):
        for precision in ("bfloat16", "float32"):
            stopwatch = measure_emergent(options, precision)
            rates.setdefault(f"Ours, {precision}", []).append(stopwatch.compute_throughput())
        measure_reference = partial(measure_egg, stopwatch.scene, options.steps)
        rates.setdefault("EGG, image by image", []).append(measure_reference(loads_per_image=True))
        rates.setdefault("EGG, from a ready tensor", []).append(measure_reference(loads_per_image=False))
    for name, values in rates.items():
        print(f"{name}: {statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})")


if __name__ == "__main__":
    main()
