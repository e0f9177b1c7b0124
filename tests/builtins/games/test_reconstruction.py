"""Reconstruction of vectors and colours, over symbols and over continuous messages."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.cluster import KMeans
from tiny import QUICK

import emergent
from emergent import DataError, Setup
from emergent_builtins.games import cielab

SHORT = {"threads": 1, "steps": 300, "evaluation.splits": ["train", "test"]}
CHIPS = [(50.0, 20.5, -0.06), (61.25, -30.0, 12.0), (8.0, 1.0, 2.0), (96.0, 0.5, 44.0)]


def get_meanings_and_answers(run, split):
    meanings = run.game.splits[split]
    by_name = [[names[n] for names, n in zip(run.game.attributes.values(), row)] for row in meanings.tolist()]
    return meanings, np.array(run.agent("listener").listen(run.agent("speaker").speak(by_name)))


@pytest.mark.parametrize("error", ["raw", "standardised"])
def test_metrics_match_listener_answers_in_file_units(error):
    data = np.random.default_rng(0).standard_normal((80, 3)) * [100, 1, 0] + [1000, -5, 7]
    np.save("v.npy", data)
    game = {"type": "vectors", "distractors": 0, "error": error}
    run = emergent.run(QUICK | {"extends": "frontier/colours", "game": game, "data": {"vectors": "v.npy"}})
    meanings, answers = get_meanings_and_answers(run, "test")
    training_vectors, targets = data[run.game.splits["train"][:, 0]], data[meanings[:, 0]]
    variances = training_vectors.var(0, ddof=1)

    def compute_relative_error(predictions):
        squares = (predictions - targets) ** 2
        return squares.sum(1) / variances.sum() if error == "raw" else (squares / [*variances[:2], 1]).sum(1) / 2

    expected = {
        "distance": np.linalg.norm(answers - targets, axis=1).mean(),
        "squared_error": ((answers - targets) ** 2).mean(),
        "relative_error": compute_relative_error(answers).mean(),
        "accuracy": (1 - compute_relative_error(answers)).clip(0).mean(),
        "chance": (1 - compute_relative_error(training_vectors.mean(0))).clip(0).mean(),
    }
    assert {name: run.value("symbols", "test", name) for name in expected} == pytest.approx(expected, rel=1e-4)
    assert 'alt="reconstructions"' in emergent.report(run).read_text()


@pytest.mark.slow
def test_colour_naming_error_is_close_to_k_means():
    run = emergent.run("frontier/colours", SHORT | {"speaker.vocabulary": 5})
    chips = run.game.features_of(run.game.splits["train"]).numpy()
    k_means_error = KMeans(5, n_init=5, random_state=0).fit(chips).inertia_ / chips.size
    assert 0.98 * k_means_error < run.value("symbols", "train", "squared_error") < 1.3 * k_means_error
    assert list(run.agent("listener").listen(["0"], names=True)[0]) == ["L", "a", "b"]
    assert run.game.identifiers == ("row",)
    assert 'alt="colour chart"' in emergent.report(run).read_text()


@pytest.mark.parametrize("optimizer", ["backprop", "gaussian"])
@pytest.mark.slow
def test_continuous_messages_outperform_their_discretization(optimizer):
    speaker = {"type": "continuous", "hidden": 32, "max_length": 3, "vocabulary": 2}
    run = emergent.run("frontier/colours", SHORT | {"speaker": speaker, "optimizer.type": optimizer})
    assert run.value("symbols", "test", "distance") < 10  # Eight discrete words give over 20.
    messages = run.agent("speaker").say(run.game.splits["all"])
    assert run.lexicon.message.tolist() == [
        " ".join(map(str, row)) for row in (messages.data[..., 0] >= 0).int().tolist()
    ]


def test_to_srgb_matches_published_primaries_and_chart_spans_gamut():
    primaries = [[53.24, 80.09, 67.20], [87.73, -86.18, 83.18], [32.30, 79.19, -107.86], [53.39, 0, 0], [2.74, 0, 0]]
    expected = [*np.eye(3), [0.5] * 3, [10 / 255] * 3]
    np.testing.assert_allclose(cielab.to_srgb(np.array(primaries)), expected, atol=0.004)
    chart_rgb = cielab.to_srgb(cielab.make_chart()[0][10:])
    assert len(np.unique(chart_rgb, axis=0)) == 320
    assert ((chart_rgb.min(1) < 0.15) | (chart_rgb.max(1) > 0.98)).all()  # Each is on the boundary of the gamut.


def create_colour_game(text, name="chips.txt", **settings):
    Path(name).write_text(text)
    return emergent.create("game", {"type": "colours", "split": "all", **settings}, Setup(paths={"colours": name}))


@pytest.mark.parametrize(
    ("header", "row", "labels"),
    [
        ("#cnum\tV\tH\tL*\ta*\tb*", "{n}\tB\t{n}\t{0}\t{1}\t{2}", ["#cnum", "V", "H"]),
        ("b,name,L,a", "{2},chip {n},{0},{1}", ["name"]),
        ("LAB_L;LAB_A;LAB_B", "{0};{1};{2}", []),
        (",L_star,a_star,b_star", "{n},{0},{1},{2}", []),
    ],
)
def test_chip_table_uses_only_cielab_columns_as_features(header, row, labels):
    game = create_colour_game("\n".join([header, *(row.format(*chip, n=n + 1) for n, chip in enumerate(CHIPS))]))
    np.testing.assert_allclose(game.features_of(game.splits["all"]), CHIPS, rtol=1e-6)
    assert list(game.attributes) == ["row", *labels]


@pytest.mark.parametrize(
    ("text", "key", "token"),
    [
        ("R,G,B\n1,2,3\n4,5,6", "", r"L\*.*R, G, B"),
        ("L*,a*,b*,B\n1,2,3,4\n4,5,6,7", "ignore", r"b\* and B"),
        ("L,a,b\n50,2,3\n200,128,128", "", "200.*row 2"),
        ("L,a,b\n50,2,3\n50,2,3", "", "variance"),
    ],
)
def test_invalid_chip_table_is_rejected(text, key, token):
    with pytest.raises(DataError, match=token) as raised:
        create_colour_game(text, "chips.csv")
    assert raised.value.full_key == key
