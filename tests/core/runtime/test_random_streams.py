"""The distribution and reproducibility of a component's random stream."""

import numpy as np
import pytest
import torch
from scipy import stats

import emergent
from emergent.runtime.random_streams import TABLE_SIZE, make_key


def create_component(*parts):
    game = emergent.create("game", "attributes")
    game.start_stream(make_key(*parts), "game")
    return game


def test_rand_is_uniform_and_independent_across_indices_draws_and_keys():
    rows = [game.rand(3 * TABLE_SIZE).numpy() for game in map(create_component, range(4)) for _ in range(3)]
    assert all(stats.kstest(row, "uniform").pvalue > 1e-4 for row in rows)
    chunks = np.reshape(rows, (36, TABLE_SIZE))
    assert np.abs(np.corrcoef(chunks) - np.eye(36)).max() < 4.5 / TABLE_SIZE**0.5
    bin_counts = np.histogramdd(chunks[[0, 3, 6]].T, bins=8)[0]
    assert stats.chisquare(bin_counts.ravel()).pvalue > 1e-4
    first_draws = np.array([create_component(step).rand(2).numpy() for step in range(1000)])
    assert stats.chisquare(np.histogramdd(first_draws, bins=5)[0].ravel()).pvalue > 1e-4


@pytest.mark.parametrize("high", [1, 7, 1000])
def test_randint_is_uniform(high):
    counts = torch.bincount(create_component(0).randint(high, 100_000))
    assert len(counts) == high
    assert high == 1 or stats.chisquare(counts).pvalue > 1e-4


def test_randn_is_standard_normal():
    assert stats.kstest(create_component(0).randn(100_000), "norm").pvalue > 1e-4


@pytest.mark.parametrize("high", [2**31, 2**32, 10**10, 2**62, torch.tensor(2**40)], ids=str)
def test_randint_has_random_low_bits_and_covers_its_range(high):
    game, rows = create_component(), []
    for step in range(1000):
        game.start_stream(make_key(step), "game")
        rows.append(game.randint(high, 64))
    draws = torch.stack(rows)
    assert len((draws % 2).unique(dim=0)) == 1000
    assert stats.chisquare((draws % 16).flatten().bincount()).pvalue > 1e-4
    assert stats.kstest((draws.double() / high).flatten(), "uniform").pvalue > 1e-4


def test_randint_is_equal_for_integer_and_tensor_bounds():
    for high in (7, 2**31, 2**31 + 1):
        assert torch.equal(create_component(0).randint(high, 100), create_component(0).randint(torch.tensor(high), 100))


def test_unset_seed_is_drawn_from_global_generator():
    def create_parameters(torch_seed, **seed):
        torch.manual_seed(torch_seed)
        setup = emergent.Setup(input=emergent.create("game", "attributes").roles["speaker"].sees, **seed)
        speakers = [emergent.create("speaker", {"type": "gru", "hidden": 4}, setup) for _ in range(2)]
        return [torch.nn.utils.parameters_to_vector(speaker.parameters()).tolist() for speaker in speakers]

    first, second = create_parameters(0)
    assert first != second
    assert [first, second] == create_parameters(0) != create_parameters(1)
    assert create_parameters(0, seed=0) == create_parameters(1, seed=0)
