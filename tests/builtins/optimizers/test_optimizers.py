import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import GRAPHS, SYMBOLS, build_plan

import emergent
from emergent import Decisions, one_hot
from emergent_builtins.optimizers.dqn import compute_returns

TEXTBOOK = {
    "return_steps": 1,
    "dueling": False,
    "temperature": 0,
    "epsilon": [1, 0.1, 0.05],
    "replay": 500,
    "target_every": 10,
}
TRAINING = {
    "steps": 300,
    "batch_size": 64,
    "validate_every": 999,
    "checkpoint_every": 999,
    "precision": "float32",
}
EASY_GAME = (
    SYMBOLS
    | TRAINING
    | {
        "game": {"attributes": 2, "values": 2},
        "speaker": {"hidden": 32, "vocabulary": 4, "max_length": 2},
        "agents": {"listener": {"optimizer": {"learning_rate": 0.01}}},
    }
)


@given(st.integers(0, 5), st.lists(st.integers(1, 4), min_size=1, max_size=4))
def test_returns_match_definition(steps, lengths):
    random = torch.Generator().manual_seed(steps)
    reward, values, gaps = (torch.rand(len(lengths), *shape, generator=random) for shape in ((), (4,), (4,)))
    actual = compute_returns(reward[:, None], values, gaps, torch.arange(4) < torch.tensor(lengths)[:, None], steps)
    for row, length in enumerate(lengths):
        for t in range(length):
            end = min(t + (steps or 4), length)
            expected = gaps[row, t + 1 : end].sum() + (values[row, end] if end < length else reward[row])
            assert float(actual[row, t]) == pytest.approx(float(expected), abs=1e-5)


@pytest.mark.parametrize(
    "overrides",
    [
        {"optimizer": {"learning_rate": 0.003}},
        {"optimizer": TEXTBOOK | {"learning_rate": 0.003}},
        {"optimizer": {"replay": 200, "target_every": 5, "return_steps": 1, "learning_rate": 0.003}},
        {"optimizer": {"type": "reinforce", "learning_rate": 0.005}},
        {
            "optimizer": {
                "type": "reinforce",
                "baseline": "mean",
                "reward": "log_probability",
                "learning_rate": 0.005,
            }
        },
        {"optimizer": {"type": "gumbel", "temperature": [2, 1], "learning_rate": 0.003, "information_bonus": 0.3}},
        {
            "agents.listener.optimizer": {"type": "dqn", "learning_rate": 0.01},
            "optimizer.learning_rate": 0.003,
        },
    ],
    ids=["dqn", "textbook", "soft-replay", "reinforce", "egg", "gumbel", "dqn-listener"],
)
@pytest.mark.slow
def test_optimizer_learns_attribute_game(overrides):
    assert emergent.run(EASY_GAME, overrides).value("symbols") == 1


@pytest.mark.parametrize("optimizer_type", ["dqn", "reinforce", "gumbel"])
def test_optimizer_learns_graph_game(optimizer_type):
    overrides = {"optimizer.type": optimizer_type, "steps": 200, "speaker.hidden": 32, "evaluation.splits": ["test"]}
    assert emergent.run(GRAPHS | TRAINING, overrides).value("symbols", "test") > 0.55  # Chance is 1/3.


def test_length_cost_shortens_messages():
    run = emergent.run(
        EASY_GAME, {"optimizer": {"type": "reinforce", "length_cost": 2, "learning_rate": 0.01}, "steps": 60}
    )
    assert run.value("symbols", "all", "max_length") == 0


def test_reinforce_estimates_exact_gradient():
    overrides = {
        "optimizer.type": "reinforce",
        "optimizer.entropy": 0,
        "speaker.max_length": 2,
        "speaker.vocabulary": 2,
    }
    scene = build_plan(SYMBOLS, overrides).stages[0].scene
    agent, meaning = scene.agents["speaker"], torch.tensor([[1, 2]])
    bias = agent.speaker.scores.bias

    def compute_reward(message):
        return torch.tensor([float(len(m) + 3 * sum(m)) for m in message.symbols()])

    expected = 0
    for path in itertools.product(range(3), repeat=2):
        forced = iter(path)
        decisions = Decisions(lambda scores, _, forced=forced: one_hot(torch.tensor([next(forced)]), scores))
        message = agent.say(meaning, decisions)
        expected += decisions.scores.softmax(-1)[0, [0, 1], path].prod() * compute_reward(message)[0]
    rounds = scene.play(meaning.repeat(40_000, 1))
    rounds.score.copy_(compute_reward(rounds.turns[0].message))
    estimate = torch.autograd.grad(-scene.optimizers["speaker"].loss(rounds), bias)
    torch.testing.assert_close(estimate, torch.autograd.grad(expected, bias), atol=0.03, rtol=0)


def test_dqn_mixes_boltzmann_and_epsilon_exploration():
    dqn = emergent.create("optimizer", {"type": "dqn", "epsilon": 0.3, "temperature": 0.5})
    scores = torch.tensor([0.0, 1.0, -1.0])
    frequencies = dqn.choose(scores.expand(40_000, 3), None).mean(0)
    torch.testing.assert_close(frequencies, 0.7 * (scores / 0.5).softmax(0) + 0.1, atol=0.01, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(("attributes", "values", "vocabulary"), [(1, 20, 30), (2, 5, 6)])
def test_defaults_solve_game_with_small_message_space(attributes, values, vocabulary):
    experiment = {
        "threads": 1,
        "game": {"attributes": attributes, "values": values, "split": "all"},
        "speaker": {"max_length": attributes, "vocabulary": vocabulary},
        "validate_every": 50,
        "hooks": {"early_stopping": {"metric": "train_accuracy", "target": 1.0}},
    }
    run = emergent.run(experiment)
    assert run.value("symbols") == 1
    assert run.log.step.max() <= 1000
