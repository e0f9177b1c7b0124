"""Detection of rows that are equal up to rounding."""

import numpy as np
import pytest
import torch

from emergent_builtins.datasets.vectors.duplicates import find_near_duplicates


def sample_normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def make_text_rounder(format_string):
    return np.vectorize(lambda value: float(format_string % value))


ROUNDINGS = {
    "float16": lambda x: x.astype(np.float16),
    "bfloat16": lambda x: torch.tensor(x).bfloat16().double().numpy(),
    "float32": lambda x: x.astype(np.float32),
    "next float32": lambda x: np.nextafter(x.astype(np.float32), np.float32(9e9)),
    "3 decimals": make_text_rounder("%.3f"),
    "6 decimals": make_text_rounder("%f"),
    "4 digits": make_text_rounder("%.4g"),
    "reordered arithmetic": lambda x: x + 1e-6 * x.std(0) * sample_normal(*x.shape, seed=1),
}
DATA = {
    "normal": sample_normal(200, 8),
    "embeddings": sample_normal(60, 256) / 4,
    "sparse": (sample_normal(100, 64) - 1).clip(0),
    "scales": sample_normal(200, 6) * [1, 10, 100, 1000, 1, 1],
    "constant and dead features": np.c_[sample_normal(200, 8), np.full(200, 0.1), 1e-9 * sample_normal(200, 1)],
}


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounded_copy_matches_original(data, rounding):
    rows = DATA[data]
    assert find_near_duplicates(np.r_[ROUNDINGS[rounding](rows), rows]).tolist() == [*range(len(rows))] * 2


@pytest.mark.parametrize("scale", [1e-20, 1e-6, 1e6, 1e20])
def test_duplicates_are_detected_at_any_scale(scale):
    rows = scale * sample_normal(200, 8)
    assert (
        find_near_duplicates(np.r_[rows, ROUNDINGS["bfloat16"](rows), ROUNDINGS["4 digits"](rows)]).tolist()
        == [*range(200)] * 3
    )


def test_two_rounded_copies_match_without_original():
    rows = sample_normal(200, 16)
    assert find_near_duplicates(np.r_[rows.astype(np.float16), rows.round(4)]).tolist() == [*range(200)] * 2


def test_many_copies_merge_into_one_cluster():
    rows = np.tile(sample_normal(10, 16), (100, 1))
    assert find_near_duplicates(rows + 1e-7 * sample_normal(1000, 16, seed=1)).tolist() == [*range(10)] * 100


def test_negative_zero_equals_zero():
    assert find_near_duplicates(np.array([[0.0, 1], [1, 0], [-0.0, 1]])).tolist() == [0, 1, 0]


def make_grid(values, dimensions):
    return np.stack(np.meshgrid(*[values] * dimensions), -1).reshape(-1, dimensions)


DISTINCT_ROWS = {
    "tiny, with a row of zeros": np.r_[1e-12 * sample_normal(300, 8), np.zeros((1, 8))],
    "far from zero": 1e5 + sample_normal(300, 8).astype(np.float32),
    "further than float32 reaches": 1e12 + sample_normal(300, 8),
    "beside an outlier": np.r_[sample_normal(300, 8), np.full((1, 8), 1e12)],
    "rows of every size": np.logspace(-20, 20, 300)[:, None] * sample_normal(300, 8),
    "integers": np.r_[make_grid(1000.0 + np.arange(4), 4), np.zeros((1, 4))],
    "neighbours in float16": np.r_[make_grid(1 + np.arange(4) / 1024, 4), sample_normal(50, 4).astype(np.float16)],
    "a fine line": np.linspace(0, 1, 30_001)[:, None],
    "a fine grid": make_grid(np.linspace(0, 1, 151), 2),
    "printed points": np.unique(np.random.default_rng(0).random((10_000, 2)).round(3), axis=0),
    "one feature of many": sample_normal(1, 300) + 0.001 * np.eye(300),
    "a tiny feature": np.c_[np.repeat(1e6 * np.arange(20), 10), np.tile(1e-6 * np.arange(10), 20)],
    "close pairs": np.tile(sample_normal(100, 32), (2, 1)) + 0.001 * sample_normal(200, 32, seed=1),
    "one-hots": np.eye(300),
}


@pytest.mark.parametrize("name", DISTINCT_ROWS)
def test_distinct_rows_are_not_merged(name):
    assert find_near_duplicates(DISTINCT_ROWS[name]).tolist() == [*range(len(DISTINCT_ROWS[name]))]
