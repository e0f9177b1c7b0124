import numpy as np
import pytest
import scipy.signal
import torch
from tiny import QUICK, build_plan, create_channel_stage, make_symbol_spec

import emergent
from emergent import (
    Signal,
    UnknownNameError,
    UserError,
)
from emergent_builtins.channels.synthesis import control_tracks


def synthesize_knots(*knots):
    voice = create_channel_stage("source_filter", control_tracks.make_spec(len(knots), ()))
    normalized = control_tracks.from_physical(torch.tensor([knots], dtype=torch.float32))
    return voice(Signal(normalized, torch.tensor([len(knots)]))).data[0].numpy()


def measure_formants(samples):
    """Return the three most prominent peaks of the long-term spectrum, smoothed over the spacing of the harmonics."""
    hertz, power = scipy.signal.welch(samples, 16_000, nperseg=200, noverlap=190, nfft=4096)
    peaks, properties = scipy.signal.find_peaks(np.log(power[hertz < 3600]), prominence=0)
    return hertz[np.sort(peaks[properties["prominences"].argsort()[-3:]])].tolist()


@pytest.mark.parametrize("expected", [*control_tracks.VOWELS.values(), (600, 1500, 3100), (350, 1200, 2350)])
def test_synthesized_formants_match_targets(expected):
    assert measure_formants(synthesize_knots(*[(80, 1, *expected)] * 4)[800:4400]) == pytest.approx(
        expected, rel=0.025, abs=45
    )  # Harmonics are 80 Hz apart.


def test_formants_pitch_and_loudness_follow_tracks():
    first, second = (80, 1, *control_tracks.VOWELS["a"]), (100, 0.25, *control_tracks.VOWELS["e"])
    waveform = synthesize_knots(*[first] * 3, *[second] * 3)
    early, late = waveform[400:2800], waveform[4800:7200]
    for segment, (pitch, _, *expected) in ((early, first), (late, second)):
        period = 100 + scipy.signal.correlate(segment, segment)[len(segment) + 99 :][:200].argmax()
        assert 16_000 / period == pytest.approx(pitch, rel=0.02)
        assert measure_formants(segment)[1] == pytest.approx(expected[1], rel=0.06)
    assert late.std() < 0.5 * early.std()
    assert not waveform[6 * 1280 :].any()


def test_gradients_reach_every_track():
    knots = torch.rand(2, 3, 5, generator=torch.Generator().manual_seed(0)).requires_grad_()
    voice = create_channel_stage("source_filter", control_tracks.make_spec(3, ()))
    loss = create_channel_stage("mel", voice.output)(voice(Signal(knots, torch.tensor([3, 3])))).data[..., :10].sum()
    assert torch.autograd.grad(loss, knots)[0].all()


def test_vowels_stage_synthesizes_phones_without_external_program():
    vowels = create_channel_stage("vowels", make_symbol_spec())
    output = create_channel_stage("source_filter", vowels.output)(
        vowels(Signal.from_words(["o o o", "", "i"], "aeiou"))
    )
    assert output.notes["spoken"].tolist() == [3840, 0, 1280]
    assert measure_formants(output.data[0, 400:3400].numpy()) == pytest.approx(control_tracks.VOWELS["o"], rel=0.08)
    assert not output.data[1].any()
    with pytest.raises(UnknownNameError, match="'k'"):
        create_channel_stage("vowels", make_symbol_spec("ak"))


SMALL = QUICK | {
    "extends": "frontier/articulation",
    "game": {"attributes": 1, "values": 4, "split": "all"},
    "speaker": {"max_length": 2, "hidden": 16, "spread": 0.1},  # All meanings initially sound similar.
    "listener": {"hidden": 16},
    "steps": 150,
    "validate_every": 999,
    "checkpoint_every": 999,
}


@pytest.mark.slow
@pytest.mark.parametrize("optimizer_type", ["backprop", "gaussian"])
def test_articulator_learns_attribute_game(optimizer_type):
    overrides = {
        "optimizer": {"type": optimizer_type, "learning_rate": 0.1},
        "batch_size": 32,
        "evaluation.conditions": ["meeting"],
    }
    run = emergent.run(SMALL, overrides)
    assert run.value("meeting") > 0.7
    assert set("".join(run.lexicon.message)) <= set("aeiou ")
    assert "Vowel space" in emergent.report(run).read_text()


def test_sending_a_spelling_is_rejected():
    scene = build_plan(SMALL).stages[0].scene
    with pytest.raises(UserError):
        scene.send(["a i"])
