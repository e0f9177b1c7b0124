"""Packet loss and the discretise/regularise unit."""

import pytest
import torch
from tiny import create_channel_stage, make_symbol_spec, make_waveform_spec, make_waveforms

from emergent import Signal, Spec


def test_erasure_empties_whole_messages_at_the_configured_rate():
    stage = create_channel_stage({"type": "erasure", "probability": 0.3}, make_symbol_spec())
    output = stage(Signal.from_symbols([[1, 2]] * 4000, 5, 5))
    assert set(output.symbols()) == {(), (1, 2)}
    assert output.data.sum((1, 2)).equal(output.lengths.float())
    assert output.notes["lost"].float().mean() == pytest.approx(0.3, abs=0.03)


def test_erased_waveform_is_silent_and_keeps_its_length():
    output = create_channel_stage({"type": "erasure", "probability": 1}, make_waveform_spec())(make_waveforms())
    assert not output.data.any()
    assert output.lengths.tolist() == [8000] * 4


def test_dru_adds_noise_to_the_logit_in_training_and_outputs_bits_in_evaluation():
    stage = create_channel_stage({"type": "dru", "gain": 2, "noise": 0.5}, Spec(kind="numbers", size=1, length=2))
    signal = Signal(torch.tensor([[0.4], [-0.1]]).expand(4000, -1, -1), torch.full((4000,), 2))
    logits = ((stage.train()(signal).data[:, 0] + 1) / 2).logit()
    assert (float(logits.mean()), float(logits.std())) == pytest.approx((0.8, 0.5), abs=0.03)
    assert stage.eval()(signal).data.flatten(1).unique(dim=0).tolist() == [[1, -1]]
