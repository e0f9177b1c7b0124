"""The Zipf game's sampling distribution, weighted results and impatient listener."""

from pathlib import Path

import pytest
import torch
from tiny import SYMBOLS, build_plan

import emergent
from emergent import ConfigError
from emergent.training.step import train_step

ZIPF = SYMBOLS | {"game": {"type": "zipf", "meanings": 4}}


def estimate_frequencies(game):
    return game.sample("train", 40_000)[:, 0].bincount() / 40_000


@pytest.mark.parametrize(
    ("settings", "power"), [({}, 1), ({"exponent": 2}, 2), ({"exponent": 2, "flatten": 0.75}, 0.5)]
)
def test_sampling_follows_power_law(settings, power):
    game = emergent.create("game", {"type": "zipf", "meanings": 4} | settings)
    expected = torch.tensor([1 / rank**power for rank in (1, 2, 3, 4)])
    torch.testing.assert_close(estimate_frequencies(game), expected / expected.sum(), atol=0.01, rtol=0)


def test_flatten_follows_schedule_and_uses_last_value_outside_training():
    stage = build_plan(ZIPF, {"game.flatten": [1, 0], "batch_size": 4000, "steps": 1000}).stages[0]
    first, last = (train_step(stage, step, 0, "float32").rounds.meanings for step in (0, 999))
    assert float((first == 0).float().mean()) == pytest.approx(1 / 4, abs=0.03)
    assert float((last == 0).float().mean()) == pytest.approx(12 / 25, abs=0.03)
    train_step(stage, 0, 0, "float32")
    assert float(estimate_frequencies(stage.scene.game)[0]) == pytest.approx(12 / 25, abs=0.01)


def test_weighted_results_use_unflattened_frequency():
    Path("words.csv").write_text("rank,message\n1,a\n2,bb\n3,abc\n4,b\n")
    speaker = {"type": "lexicon", "vocabulary": list("abc"), "max_length": 3}
    changes = {"game.flatten": 1, "metrics.abbreviation.count_end": True, "data.lexicon": "words.csv"}
    run = emergent.run(ZIPF | {"speaker": speaker}, changes)
    expected = (1 + 2 / 2 + 3 / 3 + 1 / 4) / (1 + 1 / 2 + 1 / 3 + 1 / 4)
    assert run.value("symbols", "all", "weighted_mean_length") == pytest.approx(expected)
    assert run.value("symbols", "all", "weighted_mean_length_with_end") == pytest.approx(expected + 1)


def test_impatient_loss_is_mean_over_message_prefixes():
    stage = build_plan(ZIPF, {"game.impatient": True, "optimizer.type": "reinforce", "batch_size": 32}).stages[0]
    stage.scene.set_mode(training=True)
    rounds = stage.scene.play(stage.scene.game.sample("train", 32), "train")
    listener, message = stage.scene.agents["listener"].listener, rounds.turns[0].message
    assert set(message.lengths.tolist()) == {0, 1, 2, 3}
    losses = [-listener(message.first(n))[:, 0].log_softmax(1).gather(1, rounds.meanings)[:, 0] for n in (1, 2, 3)]
    means = [row[: max(length, 1)].mean() for row, length in zip(torch.stack(losses, 1), message.lengths.tolist())]
    torch.testing.assert_close(stage.scene.optimizers["listener"].loss(rounds), torch.stack(means).mean())
    assert torch.equal(rounds.score.bool(), listener(message)[:, 0].argmax(1) == rounds.meanings[:, 0])


def test_flatten_above_one_is_rejected():
    with pytest.raises(ConfigError) as raised:
        emergent.create("game", {"type": "zipf", "flatten": [0, 2]})
    assert raised.value.full_key == "flatten"
