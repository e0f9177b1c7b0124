"""Clusters the images that are duplicates, even after JPEG compression, resizing or flipping.

Each image is reduced to a small descriptor. A k-d tree over the descriptors' principal components finds candidate
pairs, and only those are compared pixel by pixel.
"""

import hashlib
from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d

from emergent_builtins.datasets.images.cached_rows import CachedRows
from emergent_builtins.datasets.vectors.duplicates import find_exact_duplicates

COMPONENT_COUNT = 8
NEIGHBOUR_COUNT = 6
BLOCK_SIZE = 4096
LUMA_WEIGHTS = (0.299, 0.587, 0.114)
MAX_DESCRIPTOR_DIFFERENCE = 12
"""The maximum difference between the descriptors of duplicates in any element, on a scale of 0 to 255."""
DESCRIPTOR_TOLERANCE, PIXEL_TOLERANCE = 0.05, 0.3
"""The maximum RMS difference between duplicates' descriptors, and between their luma, relative to the contrast."""
PATCH_SIDE, MAX_PATCH_DIFFERENCE = 2, 12
"""A patch's mean luma may differ by this much beyond the pixel tolerance. A changed digit differs by more."""


class FlippedRows:
    """A view of n images as 3n: the originals, then flipped horizontally, then flipped vertically."""

    def __init__(self, images: CachedRows) -> None:
        self.images, self.count = images, 3 * images.count
        self.shape, self.row_bytes, self.device = images.shape, images.row_bytes, images.device

    def __getitem__(self, indices: Tensor) -> Tensor:
        """Return the images at ``indices``, shape (count, side, side, channels)."""
        pixels = self.images[indices % self.images.count]
        variants = (indices // self.images.count)[:, None, None, None]
        return torch.where(variants == 1, pixels.flip(2), torch.where(variants == 2, pixels.flip(1), pixels))

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield all 3n images in order, in blocks."""
        for axes in ((), (2,), (1,)):
            yield from (np.flip(block, axes).copy() for block in self.images.iter_blocks())


def cluster_near_duplicates(originals: CachedRows, mirrored_copies: bool) -> np.ndarray:
    """Return, for each image, the index of the first in its cluster. With ``mirrored_copies``, flips match too."""
    images = FlippedRows(originals) if mirrored_copies else originals
    representatives = find_exact_duplicates(
        [hashlib.sha256(image).digest()[:16] for block in images.iter_blocks() for image in block]
    )
    distinct = np.unique(representatives)
    descriptors = _compute_descriptors(images)
    pairs = distinct[_find_candidate_pairs(descriptors[distinct])]
    is_match = _match_pixels(images, pairs)
    # Where descriptors give false positives, as for small text, those may displace a true duplicate as a neighbour.
    ambiguous = np.unique(pairs[:, ~is_match])
    pairs = pairs[:, is_match]
    if len(ambiguous):
        extra_pairs = _find_pixel_neighbours(images, ambiguous)
        extra_pairs = extra_pairs[:, _match_descriptors(descriptors[extra_pairs[0]], descriptors[extra_pairs[1]])]
        pairs = np.concatenate([pairs, extra_pairs[:, _match_pixels(images, extra_pairs)]], 1)
    indices = np.arange(images.count)
    pairs = np.concatenate([pairs, [indices, representatives], [indices, indices % originals.count]], 1)
    _, components = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (images.count,) * 2))
    _, first_members = np.unique(components, return_index=True)
    return first_members[components[: originals.count]]


def compute_luma(pixels: Tensor) -> Tensor:
    """Return the luma, shape (count, 1, side, side), of ``pixels`` (count, channels, side, side)."""
    if pixels.shape[1] == 1:
        return pixels
    red, green, blue = pixels.split(1, 1)
    return LUMA_WEIGHTS[0] * red + LUMA_WEIGHTS[1] * green + LUMA_WEIGHTS[2] * blue


def _compute_descriptors(images: CachedRows | FlippedRows) -> np.ndarray:
    # The result is preallocated: small arrays that outlive the large blocks between them would fragment the heap.
    descriptors, start = np.empty((images.count, 64 + 4 * images.shape[2]), np.uint8), 0
    for block in images.iter_blocks():
        descriptors[start : start + len(block)] = _describe_block(torch.from_numpy(block))
        start += len(block)
    return descriptors


def _describe_block(block: Tensor) -> np.ndarray:
    """Return the luma at 8 × 8, and the chroma at 2 × 2 with half the weight, since JPEG preserves less of it."""
    pixels = block.permute(0, 3, 1, 2).float()
    quadrants = adaptive_avg_pool2d(pixels, 2)
    luma, chroma = adaptive_avg_pool2d(compute_luma(pixels), 8), (quadrants - compute_luma(quadrants)) / 2 + 128
    return torch.cat([luma.flatten(1), chroma.flatten(1)], 1).round().byte().numpy()


def _find_candidate_pairs(descriptors: np.ndarray) -> np.ndarray:
    """Return the index pairs of neighbouring descriptors that match, shape (2, pairs)."""
    points = _project_with_pca(len(descriptors), lambda rows: descriptors[rows].astype(np.float32))
    tree, pair_blocks = KDTree(points), []
    for start in range(0, len(descriptors), BLOCK_SIZE):
        block = slice(start, start + BLOCK_SIZE)
        radius = _compute_descriptor_tolerance(descriptors[block]).max() * descriptors.shape[1] ** 0.5
        _, neighbours = tree.query(points[block], NEIGHBOUR_COUNT + 1, eps=1, distance_upper_bound=radius)
        rows, ranks = np.nonzero(neighbours < len(descriptors))
        first, second = start + rows, neighbours[rows, ranks]
        is_match = _match_descriptors(descriptors[first], descriptors[second]) & (first != second)
        pair_blocks.append(np.stack([first, second])[:, is_match])
    return np.unique(np.sort(np.concatenate(pair_blocks, 1), axis=0), axis=1)


def _find_pixel_neighbours(images: CachedRows | FlippedRows, indices: np.ndarray) -> np.ndarray:
    """Pair each of ``indices`` with its nearest among them by full-resolution luma, itself included: (2, pairs)."""
    points = _project_with_pca(len(indices), lambda rows: _load_luma(images, indices[rows]).flatten(1).cpu().numpy())
    _, neighbours = KDTree(points).query(points, min(NEIGHBOUR_COUNT + 1, len(indices)), eps=1)
    return np.stack([indices.repeat(neighbours.shape[1]), indices[neighbours.ravel()]])


def _project_with_pca(count: int, read_rows: Callable[[slice], np.ndarray]) -> np.ndarray:
    """Project a matrix of ``count`` rows, which is read in blocks, onto its leading principal components."""
    sample = read_rows(slice(None, None, max(count // BLOCK_SIZE, 1)))
    directions = np.linalg.svd(sample - sample.mean(0), full_matrices=False)[2][:COMPONENT_COUNT].T
    starts = range(0, count, BLOCK_SIZE)
    return np.concatenate([read_rows(slice(start, start + BLOCK_SIZE)) @ directions for start in starts])


def _compute_descriptor_tolerance(descriptors: np.ndarray) -> np.ndarray:
    return 0.7 + DESCRIPTOR_TOLERANCE * descriptors[:, :64].astype(np.float32).std(1)


def _match_descriptors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    differences = np.abs(first.astype(np.float32) - second)
    is_close_overall = np.square(differences).mean(1) <= _compute_descriptor_tolerance(first) ** 2
    return (differences.max(1) <= MAX_DESCRIPTOR_DIFFERENCE) & is_close_overall


def _load_luma(images: CachedRows | FlippedRows, indices: np.ndarray) -> Tensor:
    return compute_luma(images[torch.from_numpy(indices).to(images.device)].permute(0, 3, 1, 2).float())


def _match_pixels(images: CachedRows | FlippedRows, pairs: np.ndarray) -> np.ndarray:
    """Return a mask of the pairs whose luma matches. Fine patterns, such as stripes, may share a descriptor."""
    is_match, block_size = np.zeros(pairs.shape[1], bool), max(2**20 // images.row_bytes, 1)
    for start in range(0, len(is_match), block_size):
        block = slice(start, start + block_size)
        first, second = (_load_luma(images, indices) for indices in pairs[:, block])
        rms_difference = (first - second).square().mean((1, 2, 3)).sqrt()
        patch_difference = avg_pool2d(first - second, PATCH_SIDE, stride=1).abs().amax((1, 2, 3))
        tolerance = PIXEL_TOLERANCE * first.std((1, 2, 3))
        mask = (rms_difference <= tolerance + 1) & (patch_difference <= tolerance + MAX_PATCH_DIFFERENCE)
        is_match[block] = mask.cpu().numpy()
    return is_match
