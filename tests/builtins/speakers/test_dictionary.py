"""The dictionary speaker, and the slot listener that is designed to go with it."""

import math
from types import SimpleNamespace

import pytest
import torch
from scipy.optimize import linear_sum_assignment
from tiny import build_plan, build_scene, make_symbol_spec

import emergent
from emergent import (
    IncompatibleComponentsError,
    Observation,
    Setup,
    Signal,
    Spec,
)


def make_attribute_spec(*values):
    return Spec(kind="attributes", values=values)


def create_speaker(values, **settings):
    return emergent.create("speaker", {"type": "dictionary", "fixed_length": True, **settings}, Setup(input=values))


def create_listener(**settings):
    return emergent.create(
        "listener", {"type": "slots", **settings}, Setup(make_symbol_spec("abc", 3), answers=make_attribute_spec(3, 2))
    )


def generate_messages(agent, meanings, memory=None):
    return agent(Observation.of(torch.tensor(meanings), lambda rows: rows), memory=memory).symbols()


@pytest.mark.parametrize("preset", ["best/compositional", "best/ood"])
def test_preset_agents_start_uniform(preset):
    agents = build_plan(preset).stages[0].scene.agents
    speaker = agents["speaker"].speaker
    for tensor in (speaker.table, speaker.prices, speaker.attention, agents["listener"].listener.attention):
        assert not tensor.any()


@pytest.mark.parametrize("seed", range(3))
def test_prices_converge_to_optimal_assignment(seed):
    agent, sizes = create_speaker(make_attribute_spec(6, 4), vocabulary=6, max_length=2), [6, 4]
    preferences = 30 * torch.randn(10, 6, generator=torch.Generator().manual_seed(seed))
    preferences[:, 0] += 90
    agent.table.data.copy_(preferences)
    assert agent.compute_net_scores().argmax(1).tolist().count(0) > 5
    for _ in range(500):
        agent.penalty(SimpleNamespace(time=0), 0.5)
    first, second = agent.compute_net_scores().argmax(1).split(sizes)
    assert first.tolist() == linear_sum_assignment(preferences[:6], maximize=True)[1].tolist()
    assert len(set(second.tolist())) == 4


def test_position_emits_symbol_of_attended_attribute_conditioned_on_memory():
    agent = create_speaker(make_attribute_spec(2, 3), vocabulary=5, max_length=3, hidden=1)
    agent.table.data.copy_(torch.eye(5)[[4, 2, 0, 3, 1]])
    agent.attention.data.copy_(9 * torch.eye(2)[[1, 0, 1]])
    agent.steering.data[0, 0, 0] = 20
    assert generate_messages(agent, [[0, 1], [1, 2]]) == [(3, 4, 3), (1, 2, 1)]
    assert generate_messages(agent, [[0, 1], [1, 2]], memory=torch.tensor([[1.0], [0.0]])) == [(4, 4, 3), (1, 2, 1)]


@pytest.mark.parametrize(
    ("memory", "settings", "expected"),
    [
        ([[0.0, 0], [0, 0]], {"focus": 2}, 2 * math.log(2)),
        ([[50.0, 0], [0, 50]], {"focus": 2}, 0),
        ([[50.0, 0], [0, 50]], {"coverage": 1}, math.log(2)),
        ([[50.0, 0], [0, 0]], {"coverage": 1}, -math.log(0.75 * 0.25) / 2),
    ],
)
def test_reply_penalties_use_conditional_attention(memory, settings, expected):
    agent = create_speaker(make_attribute_spec(2, 3), max_length=1, hidden=2, **settings)
    agent.steering.data.copy_(torch.eye(2)[:, None])
    reply = SimpleNamespace(time=1, decisions=SimpleNamespace(states=torch.tensor(memory)[:, None]))
    assert agent.penalty(reply, 0).item() == pytest.approx(expected, abs=1e-4)


def test_evaluation_does_not_update_prices():
    scene = build_scene("best/compositional")
    agent = scene.agents["speaker"].speaker
    agent.table.data[:, 0] = 1
    scene.play(scene.game.splits["all"])
    assert not agent.prices.any()


def test_answer_depends_only_on_attended_position():
    agent = create_listener(hidden=7)
    agent.attention.data.copy_(200 * torch.eye(3)[[2, 0]])
    reference, *changed = agent(Signal.from_symbols([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)], 3))
    differs = [(scores != reference).any(1).tolist() for scores in changed]
    assert differs == [[False, True], [False, False], [True, False]]


def test_listener_loss_includes_attention_entropy():
    assert create_listener(focus=[0, 4]).penalty(0.5).item() == pytest.approx(2 * math.log(3))

    def compute_loss(focus):
        scene = build_plan("best/compositional", {"listener.focus": focus}).stages[0].scene
        scene.seed(0)
        return scene.optimizers["listener"].loss(scene.play(scene.game.splits["all"])).item()

    assert compute_loss(1.0) - compute_loss(0.0) == pytest.approx(math.log(5), abs=1e-5)


def test_hidden_size_below_attribute_count_is_rejected():
    with pytest.raises(IncompatibleComponentsError) as raised:
        create_listener(hidden=1)
    assert raised.value.full_key == "head.type"


@pytest.mark.slow
def test_rare_value_generalizes_to_held_out_pairs():
    overrides = {"game.values": 20, "speaker.vocabulary": 20, "evaluation.splits": ["test", "ood"], "threads": 1}
    run = emergent.run("best/ood", overrides)
    assert [run.value("symbols", split, "exact") for split in ("test", "ood")] == [1, 1]
