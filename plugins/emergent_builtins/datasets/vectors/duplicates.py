"""Finds the rows of a matrix that are duplicates: equal, or equal up to rounding.

No fixed tolerance can do that: 1000 and 1001 differ, while 0.1 and 0.09998 may be a number and its float16 copy. The
rounding is therefore inferred from each row's digits, and only the corresponding error is tolerated. A row is compared
only with its nearest neighbours, which a k-d tree finds in a random projection.

The result of each search is an array of representatives: for each row, the index of the first of its duplicates.
"""

import hashlib
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

BLOCK_ELEMENTS = 2**18
PROJECTION_DIMENSIONS = 6
NEIGHBOUR_COUNT = 3
FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
ARITHMETIC_TOLERANCE = 2e-5
"""The error from reordering float32 arithmetic, relative to a feature's magnitude."""
RANGE_TOLERANCE, VALUE_TOLERANCE = 0.002, 0.05
"""Bounds on a duplicate's typical error, relative to a feature's range and to its value, for any rounding."""


class Matrix(Protocol):
    """An array of shape (rows, features), which may be too large to read at once."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of features."""

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


def iter_blocks(matrix: Matrix, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ``matrix[rows]`` as float64, in blocks of a few megabytes."""
    block_size = max(1, BLOCK_ELEMENTS // matrix.shape[1])
    for start in range(0, len(rows), block_size):
        yield np.asarray(matrix[rows[start : start + block_size]], np.float64)


def hash_rows(matrix: Matrix, dtype: type) -> list[bytes]:
    """Return the SHA-256 digest of each row, after a cast to ``dtype``."""
    blocks = iter_blocks(matrix, np.arange(matrix.shape[0]))
    return [hashlib.sha256(row).digest() for block in blocks for row in block.astype(dtype, order="C")]


def find_exact_duplicates(keys: list[bytes]) -> np.ndarray:
    """Return the index of each key's first occurrence."""
    first_indices: dict[bytes, int] = {}
    return np.array([first_indices.setdefault(key, index) for index, key in enumerate(keys)])


def format_provenance(noun: str, checksums: list[bytes], object_count: int) -> str:
    """Return the provenance text of data whose entries have these ``checksums``, and form ``object_count`` objects."""
    checksum = hashlib.sha256(b"".join(dict.fromkeys(reversed(checksums)))).hexdigest()[:12]
    duplicates = f", {len(checksums) - object_count} repeats left out" if len(checksums) > object_count else ""
    return f"{object_count} {noun}{duplicates} (checksum {checksum})"


def find_near_duplicates(matrix: Matrix) -> np.ndarray:
    """Return, for each row, the index of the first row that equals it up to rounding."""
    representatives = find_exact_duplicates(hash_rows(matrix, np.float64))
    rows = np.unique(representatives)
    comparator = _RowComparator(matrix, rows)
    points = comparator.project_rows(rows)
    radius = 0.2 * np.sqrt(points.var(0).sum()) + 1e-300
    # The many copies of one object can fill each other's neighbourhoods, so merging repeats until it converges.
    while len(rows) > 1:
        _, neighbours = KDTree(points).query(points, NEIGHBOUR_COUNT + 1, distance_upper_bound=radius)
        queries = np.broadcast_to(np.arange(len(rows))[:, None], neighbours.shape)
        is_pair = (neighbours != queries) & (neighbours < len(rows))
        pairs = np.unique(np.sort([queries[is_pair], neighbours[is_pair]], axis=0), axis=1)
        pairs = pairs[:, comparator.are_duplicates(*rows[pairs])]
        if not pairs.size:
            break
        _, components = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(rows),) * 2))
        _, first_members = np.unique(components, return_index=True)
        representatives = rows[first_members[components]][np.searchsorted(rows, representatives)]
        remaining = np.sort(first_members)
        rows, points = rows[remaining], points[remaining]
    return representatives


def _round_down_to_power(values: np.ndarray, base: float) -> np.ndarray:
    return base ** np.floor(np.log(np.maximum(np.abs(values), 1e-300)) / np.log(base))


def _iter_quantization_steps(values: np.ndarray) -> Iterator[np.ndarray | float]:
    """Yield the spacing of the representable numbers near ``values``, for each supported kind of rounding."""
    power_of_2, power_of_10 = _round_down_to_power(values, 2.0), _round_down_to_power(values, 10.0)
    yield power_of_2 * 2.0**-7  # bfloat16
    yield np.maximum(power_of_2 * 2.0**-10, 2.0**-24)  # float16
    yield from (10.0**-decimals for decimals in range(2, 8))
    yield from (power_of_10 * 10.0 ** (1 - digits) for digits in range(3, 7))


def _is_quantized(values: np.ndarray, step: np.ndarray | float) -> np.ndarray:
    """Return a mask of the rows whose values are all multiples of ``step``, to float32 precision."""
    return (np.abs(values - np.round(values / step) * step) <= FLOAT32_EPSILON * np.abs(values)).all(1)


def _has_full_precision(values: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that fit neither float16 nor five significant digits."""
    float16_step = 2.0**-10 * _round_down_to_power(values, 2.0)
    five_digit_step = 1e-4 * _round_down_to_power(values, 10.0)
    return ~(_is_quantized(values, float16_step) | _is_quantized(values, five_digit_step))


class _RowComparator:
    """Compares rows, with tolerances that depend on each feature's range and scale in the whole matrix."""

    def __init__(self, matrix: Matrix, rows: np.ndarray) -> None:
        self.matrix = matrix
        low, high = np.full(matrix.shape[1], np.inf), np.full(matrix.shape[1], -np.inf)
        for block in iter_blocks(matrix, rows):
            low, high = np.minimum(low, block.min(0)), np.maximum(high, block.max(0))
        self.ranges = high - low
        sample = np.asarray(matrix[rows[:: max(1, len(rows) // 200)]], np.float64)
        self.medians = np.median(sample, axis=0)
        # Rounding errors grow with a feature's scale, but fixed decimals can erase one that is far below the others.
        scales = np.quantile(np.abs(sample), 0.9, axis=0)
        scales = np.where(scales > 0, scales, np.maximum(-low, high))
        self.scales = np.maximum(scales, np.median(scales)) + 1e-300

    def project_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return a fixed random projection of the normalized rows, shape (rows, PROJECTION_DIMENSIONS)."""
        directions = np.random.RandomState(0).standard_normal((self.matrix.shape[1], PROJECTION_DIMENSIONS))
        blocks = iter_blocks(self.matrix, rows)
        return np.concatenate([(block - self.medians) / self.scales @ directions for block in blocks])

    def are_duplicates(self, first_rows: np.ndarray, second_rows: np.ndarray) -> np.ndarray:
        """Return a mask of the pairs of rows that are equal up to rounding."""
        masks = [np.zeros(0, bool)]
        for first, second in zip(iter_blocks(self.matrix, first_rows), iter_blocks(self.matrix, second_rows)):
            mask = self._are_close(first, second)
            if mask.any():
                mask[mask] = self._are_equal_up_to_rounding(first[mask], second[mask])
            masks.append(mask)
        return np.concatenate(masks)

    def _estimate_arithmetic_error(self, magnitudes: np.ndarray) -> np.ndarray:
        """Arithmetic mixes a row's features, so the error in each is proportional to the largest."""
        largest = (magnitudes / self.scales).max(1, keepdims=True) * self.scales
        return ARITHMETIC_TOLERANCE * np.minimum(largest, np.maximum(self.ranges, np.median(self.ranges)))

    def _are_close(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Require at least half of the differences to be small. Otherwise [0, 0] would match every tiny row."""
        differences, magnitudes = np.abs(first - second), np.maximum(np.abs(first), np.abs(second))
        value_tolerance = VALUE_TOLERANCE * magnitudes + self._estimate_arithmetic_error(magnitudes)
        is_large = differences > np.minimum(RANGE_TOLERANCE * self.ranges, value_tolerance)
        return 2 * is_large.sum(1) <= (differences > 0).sum(1)

    def _are_equal_up_to_rounding(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        differences, magnitudes = np.abs(first - second), np.maximum(np.abs(first), np.abs(second))
        differing_count = (differences > 0).sum(1)
        arithmetic_error = self._estimate_arithmetic_error(magnitudes) * (differing_count >= 4)[:, None]
        tolerance = 2 * FLOAT32_EPSILON * magnitudes + arithmetic_error
        # A kind of rounding explains a difference only if exactly one of the two rows is quantized by it.
        rounding_error = np.zeros_like(differences)
        for first_step, second_step in zip(_iter_quantization_steps(first), _iter_quantization_steps(second)):
            is_one_quantized = _is_quantized(first, first_step) != _is_quantized(second, second_step)
            rounding_error += is_one_quantized[:, None] * np.maximum(first_step, second_step) / 2
        # A row with few features is often quantized by chance, so the other must then have clearly more digits.
        has_precise_row = _has_full_precision(first) | _has_full_precision(second)
        is_plausible = (differing_count >= 4) | ((differing_count >= 2) & has_precise_row)
        return (differences <= tolerance + rounding_error * is_plausible[:, None]).all(1)
