import subprocess
import sys

import numpy as np
import pytest
import scipy.fft
import scipy.signal
import torch
import torchaudio
from rapidfuzz.distance import Levenshtein
from tiny import (
    SPOKEN,
    SYMBOLS,
    build_scene,
    create_channel_stage,
    make_symbol_spec,
    make_waveform_spec,
    make_waveforms,
)

import emergent
from emergent import Signal, Spec
from emergent.runs.checkpoints import Checkpoints
from emergent_builtins.channels.voice import Utterance


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_acoustic_channel_matches_per_utterance_reference(real, request):
    data = request.getfixturevalue("real_data") if real else None
    paths = {"data.rooms": data / "air", "data.noise": data / "noise"} if data else {}
    channel = build_scene("acoustic/e2e", paths).channels["speaker"]
    voice, noise, room, mel = channel.stages.values()
    segments, read = {}, noise.corpus.read

    def read_and_record(clip, offset, out):
        read(clip, offset, out)
        segments[out.ctypes.data] = out

    noise.corpus.read = read_and_record
    words = ["a e i o u", "u u u u u", "i a", "o", "e e a i i", "a a a a a"]
    output = channel.without(["features"])(Signal.from_words(words, "aeiou"))
    features = mel(output).data
    bank = torchaudio.functional.melscale_fbanks(257, 0, 4000, 40, 16_000).numpy()
    for row, (word, (_, segment)) in enumerate(zip(words, sorted(segments.items()), strict=True)):
        speech, segment = voice.say([Utterance(tuple(word.split()), "eo", 50, 175)])[0] / 32768, segment.astype(float)
        segment *= np.sqrt(np.mean(speech**2) / np.mean(segment[: len(speech)] ** 2) / 10)
        response = room.responses[output.notes["response"][row]].samples.astype(float)
        expected = scipy.signal.convolve(np.pad(speech, (0, len(segment) - len(speech))) + segment, response)[
            : len(segment)
        ]
        np.testing.assert_allclose(output.data[row], expected, atol=2e-5)
        hann = scipy.signal.get_window("hann", 512)
        power = (
            np.abs(
                [scipy.fft.rfft(hann * expected[start : start + 512]) for start in range(0, len(segment) - 511, 320)]
            )
            ** 2
            @ bank
        )
        np.testing.assert_allclose(
            features[row], np.log(power / power.mean() + 10 ** (mel.config.floor_db / 10)), atol=1e-3
        )


@pytest.mark.parametrize(("bands", "max_hz", "window", "hop"), [(40, 4000, 32, 20), (64, 8000, 25, 10)])
def test_mel_matches_torchaudio(bands, max_hz, window, hop):
    actual = create_channel_stage(
        {"type": "mel", "bands": bands, "max_hz": max_hz, "window_ms": window, "hop_ms": hop}, make_waveform_spec()
    )
    reference = torchaudio.transforms.MelSpectrogram(
        16_000, 16 * window, hop_length=16 * hop, f_max=max_hz, n_mels=bands, center=False
    )
    torch.testing.assert_close(
        actual.compute_power(make_waveforms().data), reference(make_waveforms().data).mT, rtol=1e-3, atol=1e-5
    )
    assert actual(make_waveforms()).data.shape[1:] == (actual.output.length, actual.output.size)


@pytest.mark.parametrize("name", ["mel", "mfcc", "lfcc", "bandpass", "mu_law"])
def test_stage_output_is_independent_of_batch(name):
    stage, signal = create_channel_stage(name, make_waveform_spec()), make_waveforms(3)
    signal.data[0] *= 1e3
    signal.data[1, 4000:] = 0
    unbatched = stage(Signal(signal.data[1:2], signal.lengths[:1]))
    torch.testing.assert_close(stage(signal).data[1], unbatched.data[0], atol=1e-3, rtol=1e-4)
    assert unbatched.data.shape[1] == stage.output.length


def test_mfcc_equals_dct_of_mel_decibels():
    unit = make_waveforms().data / make_waveforms().data.square().mean(1, keepdim=True).sqrt()
    expected = scipy.fft.dct(
        10 * np.log10(create_channel_stage("mel", make_waveform_spec()).compute_power(unit).numpy()), norm="ortho"
    )[..., :20]
    np.testing.assert_allclose(
        create_channel_stage("mfcc", make_waveform_spec())(make_waveforms()).data, expected, atol=1e-2
    )


def test_bandpass_matches_scipy_butterworth_without_clipping():
    expected = loud = 50 * make_waveforms().data
    for edge, kind in ((300, "highpass"), (3400, "lowpass")):
        expected = scipy.signal.lfilter(*scipy.signal.butter(2, edge, kind, fs=16_000), expected)
    np.testing.assert_allclose(
        create_channel_stage("bandpass", make_waveform_spec())(make_waveforms().with_data(loud)).data,
        expected,
        atol=2e-3,
    )


def test_mu_law_quantizes_to_configured_levels():
    coarse = create_channel_stage({"type": "mu_law", "bits": 3}, make_waveform_spec())(make_waveforms()).data
    assert len(coarse[0].unique()) == 8
    assert (
        create_channel_stage("mu_law", make_waveform_spec())(make_waveforms()).data - make_waveforms().data
    ).std() < 0.002


def test_masking_respects_maximum_widths():
    frames = Signal(torch.randn(200, 20, 30), torch.full((200,), 20))
    covered = create_channel_stage("masking", Spec(kind="frames", size=30, length=20))(frames).data != frames.data
    assert set(covered.all(2).sum(1).tolist()) == set(range(5))
    assert set(covered.all(1).sum(1).tolist()) == set(range(9))


WITHOUT_TORCHAUDIO = """
import sys, emergent
sys.modules["torchaudio"] = None
emergent.check("quickstart")
emergent.check("quickstart", ["channel.features.type=mfcc"])
"""


@pytest.mark.slow
def test_torchaudio_is_required_only_by_stages_that_use_it():
    errors = subprocess.run([sys.executable, "-c", WITHOUT_TORCHAUDIO], capture_output=True, text=True).stderr
    assert "DependencyError: --set: channel.features.type: " in errors


@pytest.mark.parametrize(("key", "growth"), [("substitute", 0), ("delete", -0.2), ("insert", 0.2)])
def test_symbol_noise_matches_configured_rate(key, growth):
    sent = [(0, 1, 2, 3, 4), (3, 1), ()] * 2000
    output = create_channel_stage({"type": "symbol_noise", "substitute": 0, key: 0.2}, make_symbol_spec())(
        Signal.from_symbols(sent, 5)
    )
    edits = sum(Levenshtein.distance(a, b) for a, b in zip(sent, output.symbols()))
    assert edits / 14_000 == pytest.approx(0.2, abs=0.015)
    assert output.lengths.sum() / 14_000 == pytest.approx(1 + growth, abs=0.015)
    assert torch.equal(output.data.sum(-1), output.mask.float())


@pytest.mark.slow
def test_recogniser_is_trained_once_and_saved_with_run(monkeypatch, tmp_path):
    experiment = SYMBOLS | {"extends": "acoustic/discrete", "speaker": SPOKEN["speaker"]}
    del experiment["steps"], experiment["batch_size"]
    changes = {
        "stages.discrete.steps": 5,
        "channel.recogniser.steps": 300,
        "metrics.phone_errors.rounds": 200,
    }
    changes["evaluation.conditions"] = ["clean", "stairway"]
    first = emergent.run(experiment, changes)
    rates = [first.value(condition, "train", "phone_error_rate") for condition in ("clean", "stairway")]
    assert rates[0] < 0.02 < rates[1]
    monkeypatch.setattr("emergent_builtins.channels.features.phonerec.PhoneRec._train_and_save", None)
    second = emergent.run(experiment, changes, seed=1)
    torch.testing.assert_close(
        *(Checkpoints(run.path).load("channel.fitted") for run in (first, second)), rtol=0, atol=0
    )
    monkeypatch.setenv("EMERGENT_CACHE", str(tmp_path / "empty"))
    assert emergent.Run(first.path).evaluate().value("stairway", "train", "phone_error_rate") == rates[1]
    other_voice = first.evaluate(["channel.voice.type=festival"])
    assert other_voice.value("clean", "train", "phone_error_rate") > 0.02
