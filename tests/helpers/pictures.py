"""Small test images, and image games that use them."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tiny import QUICK

import emergent

SHAPES = {"type": "images", "shapes": 200, "size": 8, "distractors": 3}
TINY = QUICK | {
    "extends": "images/reference",
    "batch_size": 12,
    "game": {"shapes": 200, "size": 8},
    "speaker": {"hidden": 8, "vocabulary": 3, "max_length": 2},
    "listener": {"hidden": 8},
    "metrics": dict.fromkeys(["disentanglement", "information", "usage", "redundancy"], False),
}
TASKS = {
    "same": {"distractors": 3},
    "same, drawn": {"distractors": 2, "distractors_from": "split"},
    "augmented": {"task": "augmented", "distractors": 3},
    "augmented, drawn": {"task": "augmented", "distractors": 2, "distractors_from": "split"},
    "class": {"task": "class", "classes": ["shape"], "distractors": 3},
    "class, drawn": {"task": "class", "classes": ["shape"], "distractors": 2, "distractors_from": "split"},
    "concept": {"task": "concept", "classes": ["shape"], "examples": 2},
    "reconstruct": {"task": "reconstruct"},
}


def make_image_experiment(task, **changes):
    return TINY | {"game": TINY["game"] | TASKS[task] | changes}


def make_photos(count, side=16, seed=0):
    """Return random images of shape (count, side, side, 3) that are as smooth as photographs."""
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3), np.uint8)
    return np.stack([Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC) for pixels in coarse])


def save_image(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)


def create_image_game(path, **settings):
    config = {"type": "images", "distractors": 1} | settings
    return emergent.create("game", config, emergent.Setup(paths={"images": str(path)}))


def get_observed_pixels(game):
    """Return every image as an agent observes it, with shape (count, side, side, channels) and values 0 to 255."""
    return (255 * game.show(game.splits["all"])).round().permute(0, 2, 3, 1).numpy()


def get_attribute_values(game, split, attribute="image"):
    column = list(game.attributes).index(attribute)
    return [game.attributes[attribute][index] for index in game.splits[split][:, column].tolist()]


def write_network(directory="network", seed=0, **pretrained_cfg):
    """Save a tiny timm network with random parameters. Return its model name and the network."""
    import timm

    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = timm.create_model("test_resnet", num_classes=0).eval()
    network.pretrained_cfg |= pretrained_cfg
    timm.models.save_for_hf(network, directory, safe_serialization=True)
    return f"local-dir:{Path(directory).resolve()}", network
