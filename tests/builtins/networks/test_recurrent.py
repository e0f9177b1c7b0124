import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import SPOKEN, SYMBOLS, build_scene

from emergent import Decisions, Signal, one_hot
from emergent.runtime.torch_state import require_fixed_shapes


def assert_values_and_gradients_close(actual, expected, parameters):
    torch.testing.assert_close(actual, expected)
    projection = torch.randn(actual.shape, generator=torch.Generator().manual_seed(0))
    gradients = [torch.autograd.grad((out * projection).sum(), parameters) for out in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_fixed_shapes_give_same_outputs():
    def compute_outputs():
        turns = [scene.play(scene.game.splits["all"]).turns[0] for scene in scenes]
        states = [scene.agents["listener"].listener.hear(turn.heard) for scene, turn in zip(scenes, turns)]
        return [turn.decisions.scores for turn in turns] + states + [LISTENER.hear(ragged)]

    scenes = [build_scene(SYMBOLS), build_scene(SPOKEN, ["channel.skip=[noise, room]"])]
    ragged = Signal.from_symbols([[0, 1, 2], [], [2], [0, 1]], 3)
    expected = compute_outputs()
    with require_fixed_shapes():
        torch.testing.assert_close(compute_outputs(), expected)


LISTENER = build_scene(SYMBOLS).agents["listener"].listener
messages = st.lists(st.lists(st.integers(0, 2), max_size=4), min_size=1, max_size=12)


@given(messages, st.booleans())
def test_shared_prefixes_match_per_message_gru(batch, differentiable):
    batch = [*batch, [0, 1]]
    signal, expected = Signal.from_symbols(batch, 3, 5), []
    signal.data.requires_grad_(differentiable)
    for row, message in zip(signal.data, batch):
        state = torch.zeros(16)
        for symbol in row[: len(message)]:
            state = LISTENER.cell(symbol @ LISTENER.embeddings, state)
        expected.append(LISTENER.config.gain * state)
    parameters = [LISTENER.embeddings, *LISTENER.cell.parameters(), *[signal.data] * differentiable]
    assert_values_and_gradients_close(LISTENER.hear(signal), torch.stack(expected), parameters)


def test_speaker_matches_per_round_gru():
    agent, random = build_scene(SYMBOLS).agents["speaker"], torch.Generator().manual_seed(0)
    speaker, meanings = agent.speaker, torch.randint(4, (50, 2), generator=random)
    decisions = Decisions(lambda scores, _: one_hot(torch.randint(4, (50,), generator=random), scores))
    message = agent.say(meanings, decisions)
    state, inputs, expected = speaker.encoder(meanings), speaker.start.expand(50, -1), []
    state = speaker.config.spread * torch.nn.functional.rms_norm(state, [16])
    for chosen in decisions.choices.t():
        state, inputs = speaker.cell(inputs, state), speaker.embeddings[chosen]
        expected.append(speaker.scores(state))
    assert_values_and_gradients_close(decisions.scores, torch.stack(expected, 1), list(speaker.parameters()))
    assert message.symbols() == [tuple(row[: [*row, 3].index(3)]) for row in decisions.choices.tolist()]
    assert not message.data[~message.mask].any()


@pytest.mark.parametrize("experiment", [SYMBOLS, SYMBOLS | {"listener": {"type": "linear"}}, SPOKEN])
def test_answer_is_independent_of_batch_and_padding(experiment):
    listener = build_scene(experiment).agents["listener"].listener
    data = torch.randn(3, 3, listener.input.size, generator=torch.Generator().manual_seed(0))
    if listener.input.kind == "symbols":
        data = one_hot(data.argmax(-1), data)
    lengths = torch.tensor([3, 1, 2])
    if listener.input.kind == "symbols":
        data = data * Signal(data, lengths).mask[..., None]
    batched = listener(Signal(data, lengths))
    for row, length in enumerate(lengths):
        unbatched = listener(Signal(data[row : row + 1, :length], length[None]))
        torch.testing.assert_close(batched[row], unbatched[0])
