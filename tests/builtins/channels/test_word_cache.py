"""Speech with fixed shapes: from the word table, and from the word cache where the table would be too large."""

import os
import random

import numpy as np
import pytest
import torch
from tiny import create_channel_stage, make_symbol_spec
from torch.fx.experimental.proxy_tensor import make_fx

from emergent import Signal
from emergent.runtime.torch_state import require_fixed_shapes
from emergent_builtins.channels.voice import Utterance
from emergent_builtins.channels.word_cache import WordCache, look_up_words

CPU = torch.device("cpu")


def make_messages(spec, count, seed=0):
    generator = random.Random(seed)
    lengths = [spec.length if spec.fixed_length else generator.randint(0, spec.length) for _ in range(count)]
    messages = [generator.choices(range(spec.size), k=length) for length in lengths]
    return Signal.from_symbols(messages, spec.size, spec.length)


@pytest.mark.parametrize("length", [2, 30], ids=["table", "cache"])
@pytest.mark.parametrize("fixed_length", [False, True])
def test_fixed_shape_speech_equals_synthesis(length, fixed_length):
    spec = make_symbol_spec("aiu", length).model_copy(update={"fixed_length": fixed_length})
    voice = create_channel_stage({"type": "espeak", "pitch": [40, 60], "rate": [300, 350, 400]}, spec)
    messages = make_messages(spec, 12)
    voice.start_stream(1)
    eager = voice(messages)
    voice.start_stream(1)
    with require_fixed_shapes():
        fixed = voice(messages)
    assert not voice.cannot_pack
    assert torch.equal(fixed.data, eager.data)
    for row, word in enumerate(messages.words("aiu")):
        utterance = Utterance(
            tuple(word.split()), "eo", eager.notes["voice_pitch"][row], eager.notes["voice_rate"][row]
        )
        (expected,) = voice.say([utterance])
        assert fixed.notes["spoken"][row] == len(expected)
        np.testing.assert_array_equal(fixed.data[row, : len(expected)] * 2**15, expected)


def test_traced_pack_synthesises_new_words_in_one_operator_call():
    spec = make_symbol_spec(length=8).model_copy(update={"fixed_length": True})
    voice = create_channel_stage("espeak", spec)

    def synthesise_batch(one_hot):
        voice.start_stream(1)
        with require_fixed_shapes():
            return voice(Signal(one_hot, torch.full((4,), 8))).data

    traced_batch, new_batch = (make_messages(spec, 12, seed) for seed in range(2))
    expected = voice(new_batch).data
    graph = make_fx(torch.func.vmap(synthesise_batch))(traced_batch.data.unflatten(0, (3, 4)))
    tagged = [node for node in graph.graph.nodes if torch.Tag.cudagraph_unsafe in getattr(node.target, "tags", ())]
    assert len(tagged) == 1
    assert torch.equal(graph(new_batch.data.unflatten(0, (3, 4))).flatten(0, 1), expected)


class CountingSynthesiser:
    """Request ``(n,)`` becomes three samples of value ``n``, with length ``n + 1``."""

    def __init__(self):
        self.calls = []

    def __call__(self, requests):
        values = [value for (value,) in requests]
        self.calls.append(values)
        return np.array(values, np.int16).reshape(-1, 1).repeat(3, 1), [value + 1 for value in values]


@pytest.mark.parametrize("capacity", [0, 3, 5, 100])
def test_lookup_does_not_depend_on_capacity(capacity):
    cache = WordCache(CountingSynthesiser(), 3, capacity, CPU)
    batches = torch.randint(8, (30, 5, 1), generator=torch.Generator().manual_seed(0))
    results = [cache.look_up(requests) for requests in batches]
    for requests, (samples, lengths) in zip(batches, results):
        assert torch.equal(samples, requests.short().expand(-1, 3))
        assert torch.equal(lengths, requests[:, 0] + 1)


def test_only_distinct_misses_are_synthesised():
    synthesiser = CountingSynthesiser()
    cache = WordCache(synthesiser, 3, 10, CPU)
    for values in ([1, 2, 1], [2, 3, 3], [3, 1, 2]):
        cache.look_up(torch.tensor(values)[:, None])
    assert synthesiser.calls == [[1, 2], [3]]


@pytest.mark.parametrize("capacity", [0, 10])
def test_operator_matches_its_schema_and_fake_implementation(capacity):
    cache = WordCache(CountingSynthesiser(), 3, capacity, CPU)
    arguments = (torch.tensor([[1], [2], [1]]), cache.handle, 3)
    results = torch.library.opcheck(look_up_words, arguments, test_utils=("test_schema", "test_faketensor"))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("phones", ["aeiou", "aipt"])
def test_speech_does_not_depend_on_server_count(phones, monkeypatch):
    spec, waveforms, server_counts = make_symbol_spec(phones, 6), [], []
    for cpu_count in (1, 4):
        monkeypatch.setattr(os, "process_cpu_count", lambda count=cpu_count: count)
        voice = create_channel_stage("espeak", spec)
        waveforms.append(voice(make_messages(spec, 64)).data)
        server_counts.append(len(voice.setup.memo[voice.cache_key, "servers", "eo"]))
    assert server_counts[0] == 1 < server_counts[1]
    assert torch.equal(*waveforms)


def test_abandoned_request_does_not_corrupt_later_speech():
    voice, reference = (
        create_channel_stage("espeak", make_symbol_spec()),
        create_channel_stage("espeak", make_symbol_spec()),
    )
    replies = voice.synthesise([Utterance(tuple(word), "eo", 50, 175) for word in ("ai", "uoe")])
    next(replies)
    replies.close()
    message = Signal.from_words(["e a u"], "aeiou")
    assert torch.equal(voice(message).data, reference(message).data)
