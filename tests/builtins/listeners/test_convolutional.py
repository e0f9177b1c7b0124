import pytest
import torch

import emergent
from emergent import Setup, Signal, Spec


def test_state_is_independent_of_padding():
    listener = emergent.create("listener", "convolutional", Setup(input=Spec(kind="frames", size=12, length=6))).eval()
    frames = torch.randn(2, 9, 12, generator=torch.Generator().manual_seed(0))
    lengths = torch.tensor([4, 4])
    unpadded = listener.hear(Signal(frames[:, :4], lengths))
    torch.testing.assert_close(listener.hear(Signal(frames, lengths)), unpadded)
    assert not torch.allclose(listener.hear(Signal(frames, lengths + 1)), unpadded)


@pytest.mark.slow
def test_convolutional_listener_generalizes_to_held_out_meanings():
    overrides = {"threads": 1, "steps": 300, "evaluation.conditions": ["meeting"], "evaluation.splits": ["test"]}
    run = emergent.run("best/spoken-compositional", overrides)
    assert run.value("meeting", "test", "exact") > 0.9
    assert run.value("meeting", "test", "topsim") > 0.85
