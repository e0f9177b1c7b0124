"""Tests of the metric confusions, and of reading its reference matrix."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import pearsonr
from tiny import SYMBOLS, build_plan, build_scene

import emergent
from emergent import DataError, Setup, Signal, Trial, Undefined, UnknownNameError, UnusedKeyError

LISTENER_COUNTS = np.array([[4, 0, 0, 0], [3, 1, 0, 0], [0, 1, 2, 1], [0, 0, 2, 2]])
"""The confusion counts of the fixture's listener for the second attribute: targets by responses."""
REFERENCE_COUNTS = np.array([[18, 2, 0, 0], [5, 5, 0, 0], [0, 1, 18, 1], [1, 0, 4, 15]])
REFERENCE_CSV = "meant,0,1,2,3\n0,18,2,0,0\n1,5,5,0,0\n2,0,1,18,1\n3,1,0,4,15\n"


@pytest.fixture
def scene():
    scene = build_scene(SYMBOLS)
    answers = torch.tensor([np.repeat(range(4), row).tolist() for row in LISTENER_COUNTS])

    def encode_response(observation, *_):
        responses = answers[observation.rows[:, 1], observation.rows[:, 0]]
        return Signal.from_symbols([divmod(value, 3) for value in responses.tolist()], 3)

    def decode_response(state, observation):
        return torch.eye(4)[torch.stack([torch.zeros_like(state), state], 1)]

    scene.agents["speaker"].say = encode_response
    listener = scene.agents["listener"].listener
    listener.hear = lambda signal: signal.data[:, :2].argmax(-1).float() @ torch.tensor([[3.0], [1.0]])
    listener.answer = lambda state, observation=None: decode_response(state[:, 0].long(), observation)
    return scene


def compute_confusions(scene, table=None, **settings):
    paths = {}
    if table:
        Path("reference.csv").write_text(table)
        paths = {"confusions": "reference.csv"}
    second_attribute = list(scene.game.attributes)[1]
    settings = {"type": "confusions", "splits": ["all"], "rounds": 32, "attribute": second_attribute} | settings
    return emergent.create("metric", settings, Setup(paths=paths)).of_play(Trial(scene, "all"))


def test_confusions_counts_responses_and_correlates_errors(scene):
    assert list(compute_confusions(scene)) == ["confusions"]
    values = compute_confusions(scene, REFERENCE_CSV)
    assert values["confusions"].values == (LISTENER_COUNTS / 4).tolist()
    assert values["errors"].values[1] == [0.75, None, 0, 0]
    assert values["given_errors"].values[1] == [0.5, None, 0, 0]
    assert values["given_accuracy"] == pytest.approx((0.9 + 0.5 + 0.9 + 0.75) / 4)

    pairs = list(itertools.permutations(range(4), 2))
    reference_rates = [REFERENCE_COUNTS[a, b] / REFERENCE_COUNTS[a].sum() for a, b in pairs]
    permutations = itertools.permutations(range(4))
    exhaustive = np.array(
        [
            pearsonr([LISTENER_COUNTS[order[a], order[b]] for a, b in pairs], reference_rates)[0]
            for order in permutations
        ]
    )
    assert values["error_correlation"] == pytest.approx(exhaustive[0])
    assert values["error_correlation_p"] == pytest.approx((exhaustive >= exhaustive[0]).sum() / 24)
    assert values["error_correlation_chance_sd"] == pytest.approx(exhaustive.std(), abs=0.03)


@pytest.mark.parametrize(
    "table",
    [
        "meant,3,2,1,0\n1,0,0,5,5\n0,0,0,2,18\n2,1,18,1,0\n3,15,4,0,1\n",
        "meant,0,1,2,3\n0,90%,10%,,\n1,50%,50%,-,-\n2,,5%,90%,5%\n3,5%,,20%,75%\n",
        "meant;0;1;2;3\n0;0,9;0,1;0;0\n1;0,5;0,5;0;0\n2;0;0,05;0,9;0,05\n3;0,05;0;0,2;0,75\n",
    ],
    ids=["reordered", "percentages", "decimal commas"],
)
def test_reference_table_formats_give_same_correlation(scene, table):
    expected = compute_confusions(scene, REFERENCE_CSV, shuffles=1)["error_correlation"]
    assert compute_confusions(scene, table, shuffles=1)["error_correlation"] == pytest.approx(expected)


def test_reference_without_errors_gives_undefined_correlation(scene):
    perfect = "meant,0,1,2,3\n0,1,0,0,0\n1,0,1,0,0\n2,0,0,1,0\n3,0,0,0,1"
    assert isinstance(compute_confusions(scene, perfect)["error_correlation"], Undefined)


def build_confusions_plan(table, overrides=None):
    Path("reference.csv").write_text(table)
    return build_plan(SYMBOLS, {"data.confusions": "reference.csv", "metrics.confusions": {}} | (overrides or {}))


@pytest.mark.parametrize(
    ("table", "tokens"),
    [
        (REFERENCE_CSV.replace("meant", ""), ["top left"]),
        (REFERENCE_CSV.replace("\n3,", "\n2,"), ["'2'", "2 rows"]),
        (REFERENCE_CSV.replace(",18,2", ",18,few"), ["'few'"]),
        (REFERENCE_CSV.replace("5,5", "0,0"), ["row '1'"]),
        ("meant,0,1,2,3\n0,,2,0,0\n1,5,,0,0\n2,0,1,,1\n3,1,0,4,\n", ["diagonal", "'0'"]),
        ("meant,0,1,2,3\n0,0,2,0,0\n1,5,0,0,0\n2,0,1,0,1\n3,1,0,4,0\n", ["diagonal"]),
        (REFERENCE_CSV.replace("1,18,1", "1,-,1"), ["diagonal", "'2'"]),
        (REFERENCE_CSV.replace("\n", ",20\n").replace("20", "Total", 1), ["column 'Total'"]),
        (REFERENCE_CSV + "other,1,1,1,1\n", ["row 'other'"]),
        (REFERENCE_CSV.replace("3", "x"), ["'3'"]),
    ],
)
def test_invalid_reference_table_raises_data_error_before_training(table, tokens):
    with pytest.raises(DataError) as raised:
        build_confusions_plan(table)
    for token in ["reference.csv", *tokens]:
        assert token in str(raised.value)


def test_unknown_attribute_raises_before_training():
    with pytest.raises(UnknownNameError) as raised:
        build_confusions_plan(REFERENCE_CSV, {"metrics.confusions.attribute": "vowel"})
    assert raised.value.full_key == "metrics.confusions.attribute"
    assert "'vowel'" in str(raised.value)


def test_discrimination_game_leaves_reference_table_unused():
    with pytest.raises(UnusedKeyError) as raised:
        build_confusions_plan(REFERENCE_CSV, {"game.distractors": 1, "game.split": "all"})
    assert raised.value.full_key == "data.confusions"
