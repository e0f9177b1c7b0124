"""Tests of the metric dispersion, and of reading the human formants that it compares with."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from tiny import QUICK, build_plan

import emergent
from emergent import ConfigError, Setup, Trial, UnusedKeyError, UserError
from emergent_builtins.channels.synthesis import control_tracks
from emergent_builtins.datasets.audio.human_vowels import read_vowels

TRIANGLE = control_tracks.to_bark(np.array([[300.0, 780], [280, 2250], [780, 1300]]))[:, None]


def measure_words(words, paths=None, **settings):
    return emergent.create("metric", {"type": "dispersion"} | settings, Setup(paths=paths or {})).measure_words(words)


def test_bark_scale_matches_zwicker_critical_bands():
    edges = np.array([200.0, 300, 400, 510, 630, 770, 920, 1080, 1270, 1480, 1720, 2000, 2320, 2700, 3150])
    assert control_tracks.to_bark(edges) == pytest.approx(np.arange(2, 17), abs=0.06)
    assert control_tracks.from_bark(control_tracks.to_bark(edges)) == pytest.approx(edges)


def test_dispersion_and_contrast_of_square_match_geometry():
    square = np.array([[3.0, 8], [3, 10], [5, 8], [5, 10]])[:, None]
    energy = 4 / 2**2 + 2 / 8
    expected = {"dispersion": math.sqrt(2), "contrast": math.sqrt(6 / energy)}
    assert measure_words(square) == pytest.approx(expected)
    assert measure_words(square.repeat(3, 1)) == pytest.approx(expected)  # Each vowel is held for three knots.
    assert measure_words(square[[0, 1, 2, 2]])["contrast"] == 0


def test_targets_require_distinct_vowels():
    values = measure_words(TRIANGLE + np.array([0.3, 0.4]))
    assert (values["target_distance"], values["targets_hit"], values["system_found"]) == pytest.approx((0.5, 1, 1))
    assert measure_words(TRIANGLE + np.array([0.3, 0.4]), tolerance=0.4)["targets_hit"] == 0
    close_targets = measure_words(TRIANGLE, targets={"i": [280, 2250], "y": [280, 2100]})
    assert (close_targets["targets_hit"], close_targets["system_found"]) == (0.5, 0)


def test_target_distance_matches_best_permutation():
    words = np.random.default_rng(0).uniform([2, 7], [8, 14], (5, 1, 2))
    targets = control_tracks.to_bark(np.array(list(control_tracks.VOWELS.values()))[:, :2])
    best = min(np.mean(list(map(math.dist, words[:, 0], order))) for order in itertools.permutations(targets))
    assert measure_words(words)["target_distance"] == pytest.approx(best)


def test_chance_level_varies_only_free_articulators():
    speaker = {"type": "articulator", "hidden": 4, "max_length": 1, "pinned": {"f1": 250}}
    experiment = {"speaker": speaker, "listener.type": "attention", "optimizer.type": "backprop"}
    plan = build_plan(QUICK | {"game": {"attributes": 1, "values": 2, "split": "all"}}, experiment)
    values = emergent.create("metric", "dispersion").of_play(Trial(plan.stages[0].validation, "all"))
    f2_range = control_tracks.to_bark(np.geomspace(750, 2400, 400))
    assert values["contrast_chance"] == pytest.approx(np.abs(f2_range - f2_range[:, None]).mean(), rel=0.04)
    knots = plan.stages[0].scene.agents["speaker"].say(plan.stages[0].scene.game.splits["all"]).data
    first, second = control_tracks.to_bark(control_tracks.to_physical(knots)[:, 0, 3].detach().numpy())
    assert values["contrast"] == pytest.approx(abs(first - second), abs=1e-4)


def test_human_distance_skips_rows_without_formants():
    rows = ["Talker;Vowel;F1;F2", "m1;i;280;2250", "m2;i;0;2300", "m1;u;300,0;780", "m2;u;NA;", "m1;ɑ;780;1300"]
    Path("men.csv").write_text("\n".join(rows), "utf-8")
    vowels = {name: tokens.tolist() for name, tokens in read_vowels(Path("men.csv")).items()}
    assert vowels == {"i": [[280, 2250]], "u": [[300, 780]], "ɑ": [[780, 1300]]}
    values = measure_words(TRIANGLE + np.array([0.3, 0.4]), {"formants": "men.csv"})
    assert values["human_distance"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("vowel,f1\ni,280\nu,300", ["f2"]),
        ("vowel,f1,f2\ni,2.8,13.8\nu,3,7.1", ["Hz"]),
        ("vowel,f1,f2\ni,280,high\nu,300,780", ["'high'"]),
        ("vowel,f1,f2\ni,280,2250\n,300,780", ["vowel"]),
        ("vowel,f1,f2\ni,0,2250\nu,300,0", ["f1", "f2"]),
        ("vowel,f1,f2\ni,280,2250\nu,780,300", ["780", "300"]),
        ("vowel,f1,f2", ["f1", "f2"]),
    ],
)
def test_invalid_formant_table_raises_user_error(text, tokens):
    Path("men.csv").write_text(text)
    with pytest.raises(UserError) as raised:
        read_vowels(Path("men.csv"))
    for token in ["men.csv", *tokens]:
        assert token in str(raised.value)


def test_target_with_f1_above_f2_raises_config_error():
    with pytest.raises(ConfigError) as raised:
        measure_words(TRIANGLE, targets={"i": [2250, 280]})
    assert raised.value.full_key == "targets"
    assert "'i'" in str(raised.value)
    assert "[280, 2250]" in str(raised.value)


@pytest.mark.parametrize(("ipa", "names"), [(["", ""], ["iy", "uw"]), (["i", ""], ["iy", "uw"]), ("iu", ["i", "u"])])
def test_ipa_column_names_vowels_only_if_complete(ipa, names):
    Path("men.csv").write_text("vowel,ipa,f1,f2\niy,{},280,2250\nuw,{},300,780".format(*ipa))
    assert list(read_vowels(Path("men.csv"))) == names


@pytest.mark.slow
def test_formant_data_is_used_on_any_split_or_reported_unused():
    Path("men.csv").write_text("vowel,f1,f2\ni,280,2250\nu,300,780")
    overrides = {"evaluation.splits": ["train"], "data.formants": "men.csv"}
    plan = build_plan("frontier/vowels", overrides)
    (metric,) = (metric for metric in plan.metrics if metric.type_name == "dispersion")
    assert "human_distance" in metric.of_play(Trial(plan.stages[0].validation, "train"))
    other_split_config = {"extends": "frontier/vowels", "metrics": {"dispersion": {"splits": ["all"]}}}
    with pytest.raises(UnusedKeyError) as raised:
        build_plan(other_split_config, overrides)
    assert raised.value.full_key == "data.formants"
    assert "dispersion" in str(raised.value)
    # An override may leave a file's data unused. The saved config must then resume without that data.
    first = build_plan(other_split_config | {"data": {"formants": "men.csv"}}, {"evaluation.splits": ["train"]})
    assert build_plan(first.resolved_config.to_dict()).builder.provenance == first.builder.provenance
