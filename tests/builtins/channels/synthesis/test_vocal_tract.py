import itertools

import numpy as np
import pytest
import torch
from scipy.spatial import ConvexHull, Delaunay
from tiny import QUICK, build_plan

import emergent
from emergent import (
    ConfigError,
    Setup,
    Spec,
    UnusedKeyError,
)
from emergent.migrations.defaults import FORMAT_1_DEFAULTS
from emergent.training.step import train_step
from emergent_builtins.channels.synthesis import control_tracks, vocal_tract

CORNERS = torch.tensor(list(itertools.product([-30.0, 30.0], repeat=5)))
LOGITS = torch.cat([CORNERS, 3 * torch.randn(500, 5, generator=torch.Generator().manual_seed(0))])[:, None]


def compute_knots(defaults=None, **settings):
    """Return knots (count, 5) in physical units, for extreme and for random logits."""
    setup = Setup(input=Spec(kind="attributes", values=(3,)), defaults=defaults or {})
    speaker = emergent.create("speaker", {"type": "articulator", "max_length": 1, "hidden": 4} | settings, setup)
    return control_tracks.to_physical(speaker.message(LOGITS).data)[:, 0].numpy()


def are_reachable(hertz):
    """Return whether F1 and F2 are inside the boundary, with a tolerance for its polygonal approximation."""
    boundary = vocal_tract.compute_boundary_knots()[:, 2:4].numpy()
    points = control_tracks.from_physical(torch.tensor(hertz))[:, 2:4].numpy()
    return Delaunay(0.5 + 1.005 * (boundary - 0.5)).find_simplex(points) >= 0


def test_open_vowels_have_central_f2_and_f3_exceeds_f2():
    hertz = compute_knots()
    is_open, is_closed = hertz[:, 2] > 849, hertz[:, 2] < 251
    assert [hertz[is_open, 3].min(), hertz[is_open, 3].max()] == pytest.approx([1150, 1450], rel=0.003)
    assert [hertz[is_closed, 3].min(), hertz[is_closed, 3].max()] == pytest.approx([750, 2400], rel=0.003)
    assert (hertz[:, 4] / hertz[:, 3]).min() == pytest.approx(1.15)
    assert are_reachable(hertz).all()


def test_reachable_region_is_convex_and_contains_default_vowels():
    assert are_reachable([(120.0, 1, *formants) for formants in control_tracks.VOWELS.values()]).all()
    boundary = vocal_tract.compute_boundary_knots()[:, 2:4].double().numpy()
    x, y = boundary.T
    assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(ConvexHull(boundary).volume)


def test_format_1_defaults_give_independent_formants():
    low, high = np.array([[80, 0.1, 250, 750, 2300], [250, 1, 850, 2400, 3200]])
    assert compute_knots(FORMAT_1_DEFAULTS) == pytest.approx(
        low * (high / low) ** LOGITS[:, 0].sigmoid().numpy(), rel=1e-5
    )
    assert not are_reachable(compute_knots(FORMAT_1_DEFAULTS)).all()


PINS = {"pitch": 130, "loudness": 0.5, "f1": 400, "f2": 2100, "f3": 2500}


@pytest.mark.parametrize("names", [*itertools.combinations(PINS, 1), *itertools.combinations(PINS, 4)], ids="-".join)
def test_pinned_articulators_are_constant_and_others_stay_reachable(names):
    hertz = compute_knots(pinned={name: PINS[name] for name in names})
    for name, values in zip(PINS, hertz.T):
        assert values == pytest.approx(PINS[name], rel=1e-5) if name in names else values.max() > 1.2 * values.min()
    assert are_reachable(hertz).all()
    assert (hertz[:, 4] / hertz[:, 3]).min() > 1.1499


@pytest.mark.parametrize(
    ("pinned", "token"),
    [
        ({"f0": 120}, "'f0'"),
        ({"pitch": 300}, "80.*250"),
        ({"f1": 800, "f2": 2300}, "800.*2300"),
        ({"f2": 2300, "f3": 2400}, "2400.*2300"),
        (PINS, None),
        ({"pitch": 120, "loudness": 1, "f2": 2400, "f3": 2800}, "2400"),
        ({"pitch": 120, "loudness": 1, "f2": 750, "f3": 2800}, "750"),
        ({"pitch": 0}, "80.*250"),
        ({"loudness": True}, "loudness"),
        ({"f0": False}, "'f0'"),
    ],
)
def test_invalid_pins_are_rejected(pinned, token):
    with pytest.raises(ConfigError, match=token) as raised:
        compute_knots(pinned=pinned)
    assert raised.value.full_key == "pinned"


@pytest.mark.parametrize("optimizer_type", ["backprop", "gaussian"])
def test_high_effort_converges_to_neutral_vowel(optimizer_type):
    speaker = {"type": "articulator", "hidden": 8, "max_length": 2, "spread": 1.0, "effort": 1000.0}
    agents = {"speaker": speaker, "listener": {"type": "attention", "hidden": 4}}
    training = {"steps": 100, "optimizer": {"type": optimizer_type, "learning_rate": [0.05, 0.05, 0]}}
    stage = build_plan(QUICK | agents | training | {"game": {"attributes": 1, "split": "all"}}).stages[0]
    for step in range(100):
        train_step(stage, step, 0, "float32")
    knots = control_tracks.to_physical(stage.scene.agents["speaker"].say(torch.arange(5)[:, None]).data).flatten(0, 1)
    assert knots.detach().numpy() == pytest.approx(np.tile([120, 0.5, 500, 1500, 2500], (10, 1)), rel=0.03)


@pytest.mark.parametrize(
    ("overrides", "pinned"),
    [
        (["speaker.pinned.pitch=false"], {"loudness": 1, "f3": 2800}),
        (["speaker.pinned={}"], {}),
        (["agents.speaker.speaker.pinned={}"], {}),
        (["speaker.pinned={}", "speaker.pinned.f1=300"], {"f1": 300}),
        (["speaker={}", "speaker.encoder={}"], {"pitch": 120, "loudness": 1, "f3": 2800}),
    ],
)
def test_released_preset_pins_survive_config_round_trip(overrides, pinned):
    first = build_plan("frontier/vowels", overrides)
    for built in (first, build_plan(first.resolved_config.to_dict())):
        assert built.stages[0].scene.agents["speaker"].speaker.config.pinned == pinned


@pytest.mark.parametrize(
    ("pinned", "words"),
    [
        ({"f1": 700, "f2": 1300, "f3": 2500, "loudness": 1}, ["pitch:1", "pitch:3", "pitch:5"]),
        ({"f1": 700, "f2": 1300, "f3": 2500}, ["pitch:1/loudness:5", "pitch:3/loudness:2", "pitch:5/loudness:1"]),
        ({"pitch": 120, "loudness": 1, "f1": 850, "f3": 2500}, ["f2:5", "f2:1", "f2:3"]),
        ({"pitch": 120}, ["i", "u", "a"]),
    ],
)
def test_spelling_uses_free_articulators(pinned, words):
    setup = Setup(input=Spec(kind="attributes", values=(3,)))
    speaker = emergent.create("speaker", {"type": "articulator", "max_length": 1, "hidden": 4, "pinned": pinned}, setup)
    positions = torch.tensor([[0, 1, 0.1, 1, 0.5], [0.5, 0.3, 0.1, 0, 0.5], [1, 0.1, 0.9, 0.5, 0.5]])
    assert speaker.message(positions.logit()[:, None]).words(speaker.output.labels) == words


def test_pin_error_names_overridden_key():
    with pytest.raises(ConfigError) as raised:
        build_plan("frontier/vowels", ["speaker.pinned.f2=2400"])
    assert raised.value.full_key == "speaker.pinned.f2"


def test_effort_is_unused_unless_speaker_trains_in_some_stage():
    with pytest.raises(UnusedKeyError) as raised:
        build_plan("frontier/vowels", {"speaker.effort": 0.5, "agents.speaker.frozen": True})
    assert raised.value.full_key == "speaker.effort"
    stages = {"one": {}, "two": {"agents": {"speaker": {"frozen": True}}}}
    built = build_plan({"extends": "frontier/vowels", "speaker": {"effort": 0.5}, "stages": stages})
    assert built.resolved_config.to_dict()["speaker"]["effort"] == 0.5
