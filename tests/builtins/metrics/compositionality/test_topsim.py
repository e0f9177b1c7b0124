"""Tests of topographic similarity, its distances, and Mantel's test."""

import itertools
import tracemalloc
from dataclasses import replace

import editdistance
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lexicons import compute_metric, make_dialogue_language, make_language, make_noisy_code
from scipy.spatial.distance import pdist, squareform
from scipy.stats import kstest, pearsonr, spearmanr

from emergent import ConfigError, Undefined, UnknownNameError, analyze
from emergent_builtins.metrics.chance import compute_p_value
from emergent_builtins.metrics.compositionality.mantel import Mantel

MESSAGE_DISTANCES = {
    "edit": editdistance.eval,
    "normalised_edit": lambda a, b: 2 * editdistance.eval(a, b) / max(len(a) + len(b), 1),
    "edit_over_longer": lambda a, b: editdistance.eval(a, b) / max(len(a), len(b), 1),
    "hamming": lambda a, b: sum(x != y for x, y in itertools.zip_longest(a, b)),
}
SCIPY_DISTANCE_NAMES = {"hamming": "hamming", "euclidean": "euclidean", "cosine": "cosine", "absolute": "cityblock"}
CORRELATIONS = {"spearman": spearmanr, "pearson": pearsonr}


def compute_pairwise(distance, rows):
    return np.array([distance(a, b) for a, b in itertools.combinations(rows, 2)])


def compute_topsim(messages, meanings, **settings):
    return analyze(messages, meanings, metrics={"topsim": {"shuffles": 0, **settings}})["topsim"]


@pytest.mark.filterwarnings("ignore:An input array is")
@pytest.mark.parametrize("meaning_distance", SCIPY_DISTANCE_NAMES)
@given(
    rows=st.lists(
        st.tuples(st.lists(st.integers(0, 2), max_size=4), st.tuples(*[st.sampled_from([-3, 0.5, 1, 2, 70])] * 2)),
        min_size=3,
    ),
    message_distance=st.sampled_from(list(MESSAGE_DISTANCES)),
    correlation=st.sampled_from(list(CORRELATIONS)),
)
def test_topsim_matches_scipy(meaning_distance, rows, message_distance, correlation):
    messages, meanings = zip(*rows)
    meaning_distances = pdist(meanings, SCIPY_DISTANCE_NAMES[meaning_distance]).round(12)
    expected = CORRELATIONS[correlation](
        meaning_distances, compute_pairwise(MESSAGE_DISTANCES[message_distance], messages)
    ).statistic
    settings = {"message_distance": message_distance, "meaning_distance": meaning_distance, "correlation": correlation}
    actual = compute_topsim(messages, meanings, **settings)
    assert isinstance(actual, Undefined) if np.isnan(expected) else actual == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("correlation", CORRELATIONS)
@pytest.mark.parametrize("distance", ["auto", "cosine"])
def test_blockwise_topsim_of_feature_vectors_matches_scipy(distance, correlation):
    messages, meanings = make_noisy_code(1100)
    features = meanings + np.random.default_rng(1).normal(size=meanings.shape) + 1e6 * (distance == "auto")
    features[500:] = features[:600]  # Duplicates have a distance of 0, even far from the origin.
    language = make_language(messages, np.arange(1100), features=features)
    meaning_distances = pdist(features, "euclidean" if distance == "auto" else "cosine").round(12)
    expected = CORRELATIONS[correlation](meaning_distances, pdist(messages, "hamming")).statistic
    settings = {"meaning_distance": distance, "message_distance": "hamming", "correlation": correlation}
    values = compute_metric("topsim", language, shuffles=1, **settings)
    assert values["topsim"] == pytest.approx(expected, abs=1e-8)
    assert values["topsim_chance"] == pytest.approx(0, abs=0.02)


def test_distance_weight_and_period_apply_per_attribute():
    rows = list(itertools.product(["box", "disc"], [30, 120, 330], [1, 23], [0.5, 8]))
    messages = make_noisy_code(len(rows))[0].tolist()

    def compute_distance(a, b):
        angle, hours = abs(a[1] - b[1]), abs(a[2] - b[2])
        return (a[0] != b[0]) + min(angle, 360 - angle) / 180 + min(hours, 24 - hours) / 12 + abs(a[3] - b[3]) / 4

    actual = compute_topsim(
        messages,
        dict(zip(["shape", "angle", "hour", "size"], zip(*rows))),
        meaning_distance={"angle": "circular", "hour": "circular", "size": "absolute"},
        period={"hour": 24},
        weights={"size": 0.25},
        correlation="pearson",
    )
    assert actual == pytest.approx(
        pearsonr(compute_pairwise(compute_distance, rows), compute_pairwise(editdistance.eval, messages)).statistic
    )


def test_distances_differing_by_rounding_error_are_ties():
    messages, meanings = make_noisy_code(40)
    expected = spearmanr(pdist(meanings), compute_pairwise(editdistance.eval, messages.tolist())).statistic
    assert compute_topsim(messages, 100.1 + meanings / 10, meaning_distance="euclidean") == pytest.approx(
        expected, abs=1e-12
    )


def test_numeric_distance_of_names_requires_order():
    messages, meanings = ["aa", "ab", "bb"], {"size": ["a", "b", "c"]}
    assert "'a'" in compute_topsim(messages, meanings, meaning_distance="euclidean").reason
    assert compute_topsim(messages, meanings, meaning_distance="euclidean", order={"size": "a,b,c"}) == pytest.approx(1)
    assert "zero" in compute_topsim(messages, [0, 1, 2], meaning_distance="cosine").reason
    with pytest.raises(UnknownNameError) as raised:
        compute_topsim(messages, meanings, meaning_distance={"sise": "absolute"})
    assert raised.value.full_key == "topsim.meaning_distance"
    assert "'sise'" in str(raised.value)
    assert "'size'" in str(raised.value)
    with pytest.raises(ConfigError) as raised:
        compute_topsim(messages, meanings, meaning_distance={"size": "euclidean"})
    assert raised.value.full_key == "topsim.meaning_distance"
    assert "'size'" in str(raised.value)
    assert "hamming, absolute, circular" in str(raised.value)


def test_order_of_names_is_explicit_and_never_alphabetical():
    messages, sizes = ["aaaa", "aaab", "abbb"], ["low", "medium", "huge"]
    order = ["low", "medium", "high", "huge"]
    settings = {"meaning_distance": "absolute", "correlation": "pearson"}
    assert "order.size=" in compute_topsim(messages, {"size": sizes}, ranks=True, **settings).reason
    assert compute_topsim(messages, {"size": sizes}, order={"size": order}, **settings) == pytest.approx(1)
    frame = pd.DataFrame({"size": pd.Categorical(sizes, order, ordered=True), "message": messages, "group": 1})
    for ranks in (False, True):
        results = analyze(frame, by="group", metrics={"topsim": settings | {"ranks": ranks}})
        assert results["1"]["topsim"] == pytest.approx(1)
    with pytest.raises(ConfigError) as raised:
        compute_topsim(messages, {"size": sizes}, order={"size": order[:3]}, **settings)
    assert raised.value.full_key == "topsim.order"
    assert "'huge'" in str(raised.value)


def test_circular_names_use_value_count_as_period():
    rows = list(itertools.product([8, 9, 10, 11], [0, 90, 350], [1, 5, 100]))
    messages = make_noisy_code(len(rows))[0].tolist()

    def compute_distance(a, b):
        days, angle = abs(a[0] - b[0]), abs(a[1] - b[1])
        sizes = abs([1, 5, 100].index(a[2]) - [1, 5, 100].index(b[2]))
        return min(days, 4 - days) / 2 + min(angle, 360 - angle) / 180 + sizes

    meanings = pd.DataFrame([(f"d{day}", *rest) for day, *rest in rows], columns=["day", "angle", "size"])
    settings = {"meaning_distance": {"day": "circular", "angle": "circular", "size": "absolute"}, "ranks": True}
    expected = pearsonr(
        compute_pairwise(compute_distance, rows), compute_pairwise(editdistance.eval, messages)
    ).statistic
    assert compute_topsim(messages, meanings, correlation="pearson", **settings) == pytest.approx(expected)
    with pytest.raises(ConfigError) as raised:
        compute_topsim(messages, meanings, period={"day": 7}, **settings)
    assert raised.value.full_key == "topsim.period"
    assert "'day'" in str(raised.value)


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_one_hot_distances_match_vector_distances(distance):
    messages, meanings = make_noisy_code(60)
    vectors = np.eye(4)[meanings].reshape(60, 12)
    vectors[50:, 4:8] = 0
    expected = pearsonr(pdist(vectors, distance), compute_pairwise(editdistance.eval, messages.tolist())).statistic
    assert compute_topsim(messages, vectors, meaning_distance=distance, correlation="pearson") == pytest.approx(
        expected
    )
    assert "one-hot" in compute_topsim(messages, vectors, meaning_distance="absolute").reason


def test_continuous_attributes_are_not_treated_as_categories():
    messages, meanings = make_noisy_code(40)
    points = meanings + np.random.default_rng(0).normal(size=meanings.shape) / 10
    values = analyze(messages, points, metrics=["topsim", "disentanglement", "cbm", "context_independence", "tre"])
    expected = spearmanr(pdist(points), compute_pairwise(editdistance.eval, messages.tolist())).statistic
    assert values.pop("topsim") == pytest.approx(expected)
    assert all("bins" in value.reason for name, value in values.items() if not name.startswith("topsim"))
    assert (
        'meaning_distance.x = "absolute"'
        in compute_topsim(messages, {"x": points[:, 0], "kind": meanings[:, 1]}).reason
    )


@pytest.mark.parametrize("distance", ["edit", "edit_over_longer"])
def test_turns_are_compared_separately(distance):
    messages, meanings = make_noisy_code(30)
    rounds = [(message[: row % 4], message[row % 4 : 4 - row % 2]) for row, message in enumerate(messages.tolist())]
    message_distances = compute_pairwise(lambda a, b: sum(map(editdistance.eval, a, b)), rounds)
    if distance == "edit_over_longer":
        message_distances = message_distances / compute_pairwise(
            lambda a, b: sum(max(len(x), len(y)) for x, y in zip(a, b)), rounds
        )
    actual = compute_metric("topsim", make_dialogue_language(rounds, meanings), message_distance=distance)["topsim"]
    assert actual == pytest.approx(spearmanr(pdist(meanings, "hamming"), message_distances).statistic)


def test_mantel_test_and_chance_level_match_exhaustive_permutations():
    messages, meanings = make_noisy_code(5, seed=3)
    meaning_distances, message_distances = (
        squareform(pdist(meanings, "hamming")),
        compute_pairwise(editdistance.eval, messages.tolist()),
    )
    permutations = map(list, itertools.permutations(range(5)))
    exhaustive = np.array(
        [
            spearmanr(squareform(meaning_distances[order][:, order]), message_distances).statistic
            for order in permutations
        ]
    )
    values = compute_metric("topsim", make_language(messages, meanings), permutations=9999, shuffles=9999)
    assert values["topsim_p"] == pytest.approx(np.mean(exhaustive >= exhaustive[0] - 1e-9), abs=0.015)
    assert values["topsim_z"] == pytest.approx((exhaustive[0] - exhaustive.mean()) / exhaustive.std())
    assert (values["topsim_chance"], values["topsim_chance_sd"]) == pytest.approx((0, exhaustive.std()), abs=0.01)


@pytest.mark.parametrize("count", [3, 4, 6])
def test_z_score_matches_exhaustive_permutations(count):
    rng = np.random.default_rng(count)
    for _ in range(8):
        points, messages = rng.normal(size=(count, 2)), rng.integers(3, size=(count, 9))
        meaning_distances, message_distances = squareform(pdist(points)), pdist(messages, "hamming")
        if np.ptp(message_distances) == 0:
            continue
        permutations = map(list, itertools.permutations(range(count)))
        exhaustive = np.array(
            [
                np.corrcoef(squareform(meaning_distances[order][:, order]), message_distances)[0, 1]
                for order in permutations
            ]
        )
        language = replace(make_language(messages, np.arange(count)[:, None]), features=points)
        settings = {"correlation": "pearson", "meaning_distance": "euclidean", "message_distance": "hamming"}
        values = compute_metric("topsim", language, permutations=1, **settings)
        assert values["topsim_z"] == pytest.approx(exhaustive[0] / exhaustive.std(), abs=1e-9)


def test_null_p_values_are_uniform_and_as_precise_as_independent_permutations():
    rng = np.random.default_rng(0)
    meaning_distances, message_distances = (squareform(pdist(rng.normal(size=(20, 2)))) for _ in range(2))
    samples = []
    for _ in range(1000):
        order = rng.permutation(20)
        mantel = Mantel(meaning_distances[order][:, order], message_distances, ranked=False)
        samples.append((mantel(np.arange(20)), mantel.sample_null_distribution(99)))
    observed = np.array([value for value, _ in samples])
    p_values = np.array([compute_p_value(value, null_values) for value, null_values in samples])
    true_p_values = (observed >= observed[:, None]).mean(1)
    assert kstest(p_values - 0.005, "uniform").pvalue > 0.01
    assert np.mean((p_values - true_p_values) ** 2) == pytest.approx(
        np.mean(true_p_values * (1 - true_p_values)) / 99, rel=0.3
    )


@pytest.mark.parametrize(("requested", "expected_count"), [(1, 1), (9, 9), (100, 101), (999, 999), (9999, 9999)])
def test_mantel_rounds_permutation_count_up_to_grid(requested, expected_count):
    distances = squareform(pdist(np.random.default_rng(0).normal(size=(5, 2))))
    assert len(Mantel(distances, distances, ranked=True).sample_null_distribution(requested)) == expected_count


@pytest.mark.parametrize("count", [150, 1050])
def test_structured_language_has_minimum_p_value(count):
    assert compute_metric("topsim", make_language(*make_noisy_code(count)), permutations=9)["topsim_p"] == 0.1


def test_sampled_topsim_is_within_standard_error_and_exact_topsim_bounds_memory():
    language = make_language(*make_noisy_code(2000))
    exact = compute_metric("topsim", language, shuffles=0)["topsim"]
    sampled = compute_metric("topsim", language, shuffles=0, exact_up_to=10, pairs=50_000)
    assert 0 < abs(sampled["topsim"] - exact) < 4 * sampled["topsim_error"] < 0.03
    tracemalloc.start()
    compute_metric("topsim", make_language(*make_noisy_code(6000)), shuffles=0, exact_up_to=6000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2  # Under a byte per cell of the distance matrix.
