"""Whisper and wav2vec 2.0 against the forward pass of transformers, on small local models that need no download."""

from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from speech_models import write_wav2vec2, write_whisper
from tiny import SYMBOLS, build_plan, create_channel_stage, make_waveform_spec, make_waveforms

import emergent
from emergent import (
    ConfigError,
    Spec,
    UnusedKeyError,
)
from emergent.vectorization.compatibility import find_difference, find_incompatibility
from emergent.vectorization.verification import find_step_error

WRITERS = {"whisper": write_whisper, "wav2vec2": write_wav2vec2}


def compute_reference_states(model, extractor, signal, **options):
    """Return the first layer's input, the output of each layer but the last, and the encoder's output."""
    samples = signal.data.numpy()
    gain = 0.1 / np.sqrt((samples**2).mean(1, keepdims=True))
    (inputs,) = extractor(samples * gain, sampling_rate=16_000, return_tensors="pt", **options).values()
    with torch.no_grad():
        output = model(inputs, output_hidden_states=True)
    return [*output.hidden_states[:-1], output.last_hidden_state]


def assert_layers_match(expected, config, signal):
    for layer, states in [*enumerate(expected), (None, expected[-1])]:
        encoder_stage = create_channel_stage(config | {"layer": layer}, make_waveform_spec(signal.data.shape[1]))
        torch.testing.assert_close(encoder_stage(signal).data, states, atol=1e-3, rtol=1e-3)
        assert (encoder_stage.output.length, encoder_stage.output.size, encoder_stage.output.rate) == (
            *states.shape[1:],
            50,
        )


def make_test_signal(length):
    """Return waveforms with silence, to test Whisper's floor, and a DC offset, which wav2vec 2.0 removes."""
    signal = make_waveforms(2, length)
    return signal.with_data((signal.data + 0.02) * torch.tensor([[1], [30]]) * (torch.arange(length) < 5000))


@pytest.mark.parametrize("name", ["small", pytest.param("openai/whisper-tiny", marks=pytest.mark.slow)])
def test_whisper_matches_transformers_with_shortened_positions(name):
    if name == "small":
        write_whisper(name)
    encoder = transformers.WhisperModel.from_pretrained(name).encoder
    encoder.config.max_source_positions = 25
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:25])
    extractor, signal = transformers.AutoFeatureExtractor.from_pretrained(name), make_test_signal(8100)
    expected = compute_reference_states(encoder, extractor, signal, max_length=8100)
    assert_layers_match(expected, {"type": "whisper", "name": name}, signal)


@pytest.mark.parametrize("name", ["base", "large", pytest.param("facebook/wav2vec2-base-960h", marks=pytest.mark.slow)])
def test_wav2vec2_matches_transformers(name):
    if "/" not in name:
        write_wav2vec2(name, stable_layer_norm=name == "large")
    model, signal = transformers.Wav2Vec2Model.from_pretrained(name), make_test_signal(8100)
    expected = compute_reference_states(model, transformers.AutoFeatureExtractor.from_pretrained(name), signal)
    assert_layers_match(expected, {"type": "wav2vec2", "name": name}, signal)


@pytest.mark.parametrize("architecture", ["HubertModel", "Wav2Vec2ForPreTraining"])
def test_wav2vec2_matches_transformers_for_equivalent_architectures(architecture):
    write_wav2vec2("model", architecture=architecture)
    model, signal = transformers.AutoModel.from_pretrained("model"), make_test_signal(8100)
    expected = compute_reference_states(model, transformers.AutoFeatureExtractor.from_pretrained("model"), signal)
    assert_layers_match(expected, {"type": "wav2vec2", "name": "model"}, signal)


@pytest.mark.parametrize(
    ("architecture", "token"),
    [("WavLMModel", "wavlm"), ("WavLMForCTC", "Wav2Vec2Model")],
)
def test_wav2vec2_rejects_wavlm(architecture, token):
    write_wav2vec2("model", architecture=architecture)
    with pytest.raises(ConfigError, match=token) as raised:
        create_channel_stage({"type": "wav2vec2", "name": "model"}, make_waveform_spec())
    assert raised.value.full_key == "name"


def test_revision_selects_the_snapshot(monkeypatch):
    repository = Path("hub/models--lab--ear").absolute()
    for seed, commit in enumerate(["a" * 40, "b" * 40]):
        write_wav2vec2(repository / "snapshots" / commit, seed)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    outputs = []
    for snapshot in sorted(repository.glob("snapshots/*")):
        by_revision = create_channel_stage(
            {"type": "wav2vec2", "name": "lab/ear", "revision": snapshot.name}, make_waveform_spec()
        )
        by_directory = create_channel_stage({"type": "wav2vec2", "name": str(snapshot)}, make_waveform_spec())
        outputs.append(by_revision(make_waveforms(1)).data)
        assert torch.equal(outputs[-1], by_directory(make_waveforms(1)).data)
    assert not torch.equal(*outputs)


@pytest.mark.parametrize("kind", WRITERS)
def test_stages_share_network_and_skip_later_layers(kind):
    WRITERS[kind]("model")
    stages = [
        create_channel_stage({"type": kind, "name": "model", "layer": layer}, make_waveform_spec(8000 + 160 * layer))
        for layer in range(3)
    ]
    called_layers = []
    for index, layer in enumerate(stages[0].encoder.network.layers):
        layer.register_forward_hook(lambda *_, index=index: called_layers.append(index))
    for encoder_stage in stages:
        assert encoder_stage(make_waveforms(1, encoder_stage.input.length)).data.shape[1] == encoder_stage.output.length
        assert not encoder_stage.state_dict()
    assert called_layers == [0, 0, 1]


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.slow
def test_speech_encoder_passes_channel_contract_with_gradients(kind):
    WRITERS[kind]("model")
    experiment = {
        "speaker": {"hidden": 8, "max_length": 2},
        "channel": {"order": ["vowels", "source_filter", "mel"]},
        "listener": {"type": "pooled", "hidden": 8},
    }
    assert "gradients" in emergent.check_plugin("channel", kind, {"name": "model"}, experiment)


@pytest.mark.parametrize("kind", WRITERS)
def test_speech_encoder_is_packable(kind):
    WRITERS[kind]("model")
    channel = {"channel.order": ["vowels", "source_filter", kind], f"channel.{kind}.name": "model"}
    settings = channel | {"listener.type": "pooled", "batch_size": 4}
    stages = [build_plan(SYMBOLS, settings | {"seed": seed}).stages[0] for seed in range(2)]
    assert find_difference(stages) == find_incompatibility(stages[0], []) == find_step_error(stages, "float32") == ""


@pytest.mark.parametrize(
    ("config", "spec", "key", "token"),
    [
        ({"revision": "v1"}, make_waveform_spec(), "revision", "'model'"),
        ({"layer": 3}, make_waveform_spec(), "layer", "2"),
        ({}, make_waveform_spec(16_160), "", r"speaker\.max_length"),
        ({}, make_waveform_spec(200), "", "tail_s"),
        ({"type": "wav2vec2", "name": "other"}, make_waveform_spec(200), "", "tail_s"),
        ({}, Spec(kind="waveform", length=8000, rate=8000), "name", "16000"),
        ({"name": "./missing"}, make_waveform_spec(), "name", "'./missing'"),
        ({"type": "wav2vec2"}, make_waveform_spec(), "name", "Wav2Vec2Model"),
    ],
)
def test_invalid_model_or_input_is_rejected(config, spec, key, token):
    write_whisper("model")
    write_wav2vec2("other")
    with pytest.raises(ConfigError, match=token) as raised:
        create_channel_stage({"type": "whisper", "name": "model"} | config, spec)
    assert raised.value.full_key == key


@pytest.mark.parametrize("listener", ["e2e", "convolutional"])
def test_listener_uses_no_convolution_on_encoder_features(listener):
    """Convolutions share weights between neighbouring features. That suits only spectrograms."""
    write_whisper("model")
    channel = {"channel.order": ["vowels", "source_filter", "whisper"], "channel.whisper.name": "model"}
    scene = build_plan(SYMBOLS, channel | {"listener.type": listener}).stages[0].scene
    layers = {type(layer) for layer in scene.agents["listener"].modules()}
    assert torch.nn.Conv2d not in layers
    assert scene.play(scene.game.splits["train"][:4]).score.shape == (4,)
    with pytest.raises(UnusedKeyError) as raised:
        build_plan(SYMBOLS, channel | {"listener.type": listener, "listener.filters": [4]})
    assert raised.value.full_key == "listener.filters"
