"""Tests of the metric causal_influence."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import entropy
from tiny import SYMBOLS, build_scene

import emergent
from emergent import Signal, Trial


def compute_influence(scene, **settings):
    return emergent.create("metric", {"type": "causal_influence", **settings}).of_play(Trial(scene, "all"))


@pytest.fixture
def scene():
    """A speaker with nine messages of unequal frequency, and an untrained listener with low-entropy answers."""
    scene = build_scene(SYMBOLS)
    scene.agents["speaker"].say = lambda observation, *_: Signal.from_symbols((observation.rows % 3).tolist(), 3)
    listener = scene.agents["listener"].listener
    with torch.no_grad():
        for parameter in listener.parameters():
            parameter.normal_(generator=torch.Generator().manual_seed(0))
    return scene


def test_causal_influence_equals_mutual_information_without_other_inputs(scene):
    rounds = next(Trial(scene, "all").rounds(16))
    logits = rounds.answers[-1].scores.double()
    expected = []
    for answers in (logits.softmax(-1).numpy(), np.eye(4)[logits.argmax(-1)]):
        expected.append(entropy(answers, answers.mean(0), base=2, axis=-1).mean())
    assert len(Counter(rounds.turns[0].message.symbols())) == 9
    assert min(expected) > 0.5
    exact, sampled = compute_influence(scene, rounds=16), compute_influence(scene, rounds=3000, messages=8)
    assert [exact["causal_influence"], exact["causal_influence_greedy"]] == pytest.approx(expected, abs=1e-5)
    assert [sampled["causal_influence"], sampled["causal_influence_greedy"]] == pytest.approx(expected, abs=0.07)
    assert exact["causal_influence_chance"] == pytest.approx(0, abs=1e-12)


def test_causal_influence_weights_messages_by_frequency(scene):
    scene.game.frequency_of = lambda meanings: 1 + 30.0 * (meanings.sum(1) == 1)
    rounds = next(Trial(scene, "all").rounds(16))
    weights = scene.game.frequency_of(rounds.meanings).numpy()
    answers = rounds.answers[-1].scores.double().softmax(-1).numpy()
    divergence = entropy(answers, np.average(answers, 0, weights), base=2, axis=-1).mean(1)
    expected = np.average(divergence, weights=weights)
    assert abs(expected - entropy(answers, answers.mean(0), base=2, axis=-1).mean()) > 0.1
    assert compute_influence(scene, rounds=16)["causal_influence"] == pytest.approx(expected, abs=1e-5)
    assert compute_influence(scene, rounds=3000, messages=8)["causal_influence"] == pytest.approx(expected, abs=0.07)


def test_listener_that_ignores_messages_has_zero_influence(scene):
    speaker, listener, observed_rows = scene.agents["speaker"], scene.agents["listener"].listener, []
    say = speaker.say
    speaker.say = lambda observation, *_: observed_rows.append(observation.rows) or say(observation)
    listener.answer = lambda *_: 9.0 * torch.eye(4)[observed_rows[-1]]
    assert Trial(scene, "all").accuracy()["accuracy"] == 1
    values = compute_influence(scene, rounds=16)
    assert [values["causal_influence"], values["causal_influence_greedy"]] == pytest.approx([0, 0], abs=1e-12)


def test_only_configured_turn_is_replaced():
    scene = build_scene("frontier/dialogue")
    turn_count = len(next(Trial(scene, "all").rounds(1)).turns)
    vocabulary_size = next(iter(scene.channels.values())).input.size
    for agent in scene.agents.values():
        agent.say = lambda observation, *_: Signal.from_symbols(
            (observation.rows.sum(1, keepdim=True) % 2).tolist(), vocabulary_size
        )
        agent.listener.remember = lambda previous_state, heard: heard  # The state depends only on the last message.
    assert compute_influence(scene, rounds=2, turn=turn_count)["causal_influence"] > 1e-6
    assert compute_influence(scene, rounds=2, turn=1)["causal_influence"] == pytest.approx(0, abs=1e-12)
    values = compute_influence(scene, rounds=2, turn=turn_count + 1)
    assert f"turn {turn_count + 1}" in values["causal_influence"].reason
