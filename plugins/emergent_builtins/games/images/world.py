"""The images of a game, their labels and classes, and their partition into splits."""

from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from emergent import ConfigError, DataError, UnknownNameError, digest, suggest
from emergent_builtins.datasets.images.collection import (
    DEFAULT_SIDE,
    MIN_SIDE,
    ImageDataset,
    decode_images,
    find_images,
    get_native_format,
)
from emergent_builtins.datasets.images.shapes import draw_shapes
from emergent_builtins.datasets.images.source import NO_LABEL, ImageSource
from emergent_builtins.games.images.observations import FeatureExtractor, ImageStore
from emergent_builtins.games.named_splits import FileWorld, FileWorldConfig
from emergent_builtins.games.world import ALL_SPLIT_REASON
from emergent_builtins.networks.backbones import load_backbone

DECODING_SETTINGS = {
    "size",
    "features",
    "model_interpolation",
    "bit_depth",
    "array",
    "repeats",
    "mirrored_copies",
    "shapes",
}
"""The settings that the decoded dataset depends on. Games that agree in them share it."""


class ImageWorldConfig(FileWorldConfig):
    """The settings of `ImageWorld`."""

    split: Literal["random", "all"] = "random"
    """What is held out. random holds out images, which training then never sees, even as distractors. all trains on
    everything."""
    size: int | None = Field(None, ge=MIN_SIDE, le=1024)
    """The side of the squares to which images are resized, in pixels. The default is 32, or the images' size if that
    is less. With features, it is the side of the network's input, and the default is the network's native size."""
    features: str | None = None
    """The name of a pretrained timm network, such as resnet18. Agents then observe its cached features, not pixels."""
    model_interpolation: bool = True
    """With features: resize images by the interpolation that the network was trained with.
    If false, downsampling is bicubic and upsampling is bilinear."""
    bit_depth: int | None = Field(None, ge=8, le=16)
    """The number of significant bits in 12-bit and 16-bit image files. The default is 12 for a 12-bit TIFF. For 16-bit
    files, it is the smallest of 8, 10, 12, 14 and 16 that holds the largest sample of all files."""
    array: str | None = None
    """The name of the array that contains the images, if the data has several candidates."""
    repeats: Literal["similar", "exact"] = "similar"
    """Images with identical pixels are always merged. With similar, near-duplicates are also kept in one split."""
    mirrored_copies: bool = True
    """With repeats = "similar": a horizontally or vertically flipped image also counts as a near-duplicate."""
    shapes: int = Field(8000, ge=2, le=10**7)
    """Without data.images: the number of images of coloured shapes to generate."""
    classes: list[str] | None = Field(None, min_length=1)
    """The labels whose values together define a class. The default is all labels, or colour and shape for shapes."""
    unseen_classes: Annotated[int, Field(ge=0)] | list[str | int] = 0
    """The classes that are held out as the split unseen: a list of their names, or how many to choose at random."""


class ImageWorld(FileWorld):
    """A `World` of images. A meaning is an image's index, followed by its labels.

    Attributes:
        image_store: The pixels or features of every image.
        class_names: The name of each class.
        classes: Each image's index into ``class_names``, shape (images,).
    """

    config: ImageWorldConfig
    identifiers = ("image",)

    def load_images(self) -> None:
        """Decode the images, and set ``attributes``, ``splits``, the classes and ``image_store``."""
        config, network = self.config, None
        if config.features:
            frozen = load_backbone(self, config.features, "features")
            side = frozen.network.resolve_image_size(config.size)
            network = FeatureExtractor(frozen, side, config.model_interpolation)
        else:
            self.ignored["model_interpolation"] = "game.features is not set"
        dataset = self._load_dataset(network)
        source, self._hashes = dataset.source, dataset.hashes
        if not source.is_image_files:
            self.ignored["bit_depth"] = "data.images is not a directory of image files"
        self.provenance["images"] = _format_provenance(dataset)
        meanings = self._build_meanings(source)
        self._split_by_cluster(meanings, dataset)
        self._assign_classes(meanings, source)
        self._split_off_unseen_classes(torch.from_numpy(dataset.clusters).to(self.device))
        self.image_store = ImageStore(dataset, network, self.get_meanings("train")[:, 0])

    def filter_split(self, split: str, mask: Tensor, hint: str, key: str) -> None:
        """Keep only the meanings of ``split`` that ``mask`` selects.

        Raises:
            ConfigError: No meaning is left. The error ends with ``hint``, and has the config key ``key``.
        """
        if not mask.any():
            raise ConfigError(f"no image is left in split '{split}': {hint}", key)
        self.splits[split] = self.get_meanings(split)[mask]

    def show(self, meanings: Tensor) -> Tensor:
        """Return the pixels, shape (count, channels, side, side), or the features, shape (count, features)."""
        return self.image_store.get_inputs(meanings[:, 0])

    def features_of(self, meanings: Tensor) -> Tensor:
        """Return the network's raw features, or else flattened thumbnails, shape (count, size)."""
        return self.image_store.get_descriptors(meanings[:, 0])

    def hash_meanings(self, meanings: Tensor) -> Tensor:
        """Return (count,) hashes of the images' pixels, which depend on neither their names nor ``size``."""
        return torch.from_numpy(self._hashes[meanings[:, 0].cpu().numpy()])

    def _load_dataset(self, network: FeatureExtractor | None) -> ImageDataset:
        config, path = self.config, self.setup.data("images")
        if path:
            self.ignored["shapes"] = "data.images is set"
            if config.split == "all" and not config.unseen_classes:
                self.ignored |= dict.fromkeys(["repeats", "mirrored_copies"], ALL_SPLIT_REASON)
            elif config.repeats == "exact":
                self.ignored["mirrored_copies"] = 'repeats is "exact"'
        else:
            self.ignored |= dict.fromkeys(
                ["array", "repeats", "mirrored_copies", "named_splits"], "data.images is not set"
            )

        def decode_dataset() -> ImageDataset:
            source = find_images(path, config.array, config.bit_depth) if path else draw_shapes(config.shapes)
            native_side = get_native_format(source).side
            if network:  # Smaller images are upsampled at the network's input, not in the cache.
                side = min(network.side, native_side if path else config.size or 2 * DEFAULT_SIDE)
            else:
                side = config.size or min(DEFAULT_SIDE, native_side)
            interpolation = "bicubic"
            if network and config.model_interpolation:
                interpolation = network.frozen.network.interpolation
            return decode_images(
                source,
                side,
                self.device,
                exact_copies=config.repeats == "exact" or not path,
                mirrored_copies=config.mirrored_copies,
                interpolation=interpolation,
            )

        settings = config.model_dump(include=DECODING_SETTINGS)
        return self.setup.shared(("images", path, repr(settings), self.device), decode_dataset)

    def _build_meanings(self, source: ImageSource) -> Tensor:
        """Set the attributes, and return the meaning of every image, including duplicates."""
        if reserved := [name for name in source.labels if name in ("image", "message")]:
            raise DataError(f"the label name '{reserved[0]}' is reserved for the lexicon; rename that array of labels")
        self.attributes = {"image": source.names}
        columns = [np.arange(len(source.names))]
        for name, values in source.labels.items():
            self.attributes[name] = sorted(set(values))
            value_indices = {value: index for index, value in enumerate(self.attributes[name])}
            columns.append(np.array([value_indices[value] for value in values]))
        return torch.from_numpy(np.stack(columns, 1))

    def _split_by_cluster(self, meanings: Tensor, dataset: ImageDataset) -> None:
        """Assign each cluster of near-duplicates to one split, and drop the exact duplicates."""
        cluster_ids, cluster_indices = np.unique(dataset.clusters, return_inverse=True)
        self.split_by_names(meanings[torch.from_numpy(cluster_ids)], cluster_indices, dataset.source.locations)
        distinct_indices = np.unique(dataset.representatives)
        distinct_meanings = meanings[torch.from_numpy(distinct_indices)].to(self.device)
        clusters = torch.from_numpy(dataset.clusters[distinct_indices]).to(self.device)
        for split in self.splits:
            self.splits[split] = distinct_meanings[torch.isin(clusters, self.get_meanings(split)[:, 0])]

    def _assign_classes(self, meanings: Tensor, source: ImageSource) -> None:
        labels = self.config.classes or source.class_labels or list(source.labels)
        if unknown := [name for name in labels if name not in source.labels]:
            raise UnknownNameError(f"unknown label '{unknown[0]}'; {suggest(unknown[0], source.labels)}", "classes")
        self.class_names, classes = [NO_LABEL], np.zeros(len(meanings), np.int64)
        if labels:
            columns = [list(self.attributes).index(name) for name in labels]
            rows, classes = np.unique(meanings[:, columns].numpy(), axis=0, return_inverse=True)
            self.class_names = [
                " ".join(self.attributes[name][value] for name, value in zip(labels, row)) for row in rows
            ]
        self.classes = torch.from_numpy(classes.ravel()).to(self.device)

    def _split_off_unseen_classes(self, clusters: Tensor) -> None:
        """Move the images of ``unseen_classes`` to the split ``unseen``, except near-duplicates of other classes."""
        requested, names, key = self.config.unseen_classes, self.class_names, "unseen_classes"
        if not requested:
            return
        if len(names) < 2:
            raise ConfigError("requires images of at least 2 classes; put each class in its own subdirectory", key)
        if isinstance(requested, int):
            self.ignored.pop("split_seed", None)
            labelled_names = [name for name in names if name != NO_LABEL]
            permutation = np.random.RandomState(self.config.split_seed).permutation(labelled_names)
            unseen_names = permutation[:requested].tolist()
        else:
            unseen_names = list(map(str, requested))
        if unknown := [name for name in unseen_names if name not in names]:
            raise UnknownNameError(f"unknown class '{unknown[0]}'; {suggest(unknown[0], names)}", key)

        is_unseen = torch.tensor([name in unseen_names for name in names], device=self.device)[self.classes]
        all_meanings = self.get_meanings("all")
        all_images = all_meanings[:, 0]
        del self.splits["all"]
        hint = f"{len(unseen_names)} of {len(names)} classes are held out; hold out fewer"
        for split in self.splits:
            self.filter_split(split, ~is_unseen[self.get_meanings(split)[:, 0]], hint, key)
        self.splits |= {"unseen": all_meanings[is_unseen[all_images]], "all": all_meanings}
        seen_clusters = clusters[all_images][~is_unseen[all_images]]
        is_novel = ~torch.isin(clusters[self.get_meanings("unseen")[:, 0]], seen_clusters)
        self.filter_split("unseen", is_novel, "all are near-duplicates of other classes; choose other classes", key)


def _format_provenance(dataset: ImageDataset) -> str:
    source, distinct_count = dataset.source, len(np.unique(dataset.representatives))
    clauses = [f"{distinct_count} images"]
    if duplicate_count := len(dataset.representatives) - distinct_count:
        clauses.append(f"{duplicate_count} repeats left out")
    if near_duplicate_count := distinct_count - len(np.unique(dataset.clusters)):
        clauses.append(f"{near_duplicate_count} kept in the split of a similar one")
    checksum = digest(dataset.checksum, source.names, source.labels, dataset.clusters.tobytes())[:12]
    return f"{', '.join(clauses)} (checksum {checksum})"
