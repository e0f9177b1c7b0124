"""The AdamW module, compared with torch's optimizer class."""

import subprocess
import sys

import pytest
import torch
from tiny import SYMBOLS

import emergent
from emergent import Adam
from emergent.optim import adam


@pytest.mark.parametrize("options", [{}, {"betas": (0.7, 0.9)}])
def test_adam_matches_torch_adamw(options):
    torch.manual_seed(0)
    initial = torch.randn(4, 3, 2, 2).to(memory_format=torch.channels_last)
    actual, expected, unused = (initial.clone().requires_grad_() for _ in range(3))
    optimizer = Adam([actual, unused])
    reference = torch.optim.AdamW([expected], lr=0.1, weight_decay=0.5, **options)
    for _ in range(5):
        (actual.sin().sum() + expected.sin().sum()).backward()
        optimizer.step(0.1, weight_decay=0.5, clip_norm=2, **options)
        torch.nn.utils.clip_grad_norm_([expected], 2)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(actual, expected)
    assert torch.equal(unused, initial)


def test_adam_state_dict_keeps_its_checkpoint_keys():
    assert list(Adam([torch.zeros(2)]).state_dict()) == ["mean0", "square0", "steps0"]


@pytest.mark.parametrize("learning_rate", [0.1, torch.tensor(0.1, dtype=torch.float64)], ids=["float", "tensor"])
def test_update_with_shared_step_counter_equals_update_parameters(learning_rate):
    initial, gradients = torch.randn(3, 70), list(torch.randn(3, 70))
    expected, actual = (Adam([row.clone() for row in initial]) for _ in range(2))
    parameters, exp_avgs, exp_avg_sqs, _ = map(list, zip(*actual.slots))
    step = torch.zeros(())
    for _ in range(3):
        for state, gradient in zip(expected.slots, gradients):
            state.parameter.grad = gradient.clone()
        adam.update_parameters(expected.slots, learning_rate, 0.5, adam.BETAS)
        steps = [step.add_(1)] * len(parameters)
        adam.apply_fused_update(parameters, gradients, exp_avgs, exp_avg_sqs, steps, learning_rate, 0.5, adam.BETAS)
    torch.testing.assert_close(parameters, [state.parameter for state in expected.slots], rtol=0, atol=0)
    assert step == 3


@pytest.mark.slow
def test_adam_step_does_not_import_dynamo():
    script = (
        "import sys, torch, emergent\n"
        "parameter = torch.ones(2, requires_grad=True)\n"
        "parameter.sum().backward()\n"
        "emergent.Adam([parameter]).step(0.1)\n"
        "print('torch._dynamo' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_betas_setting_is_passed_to_adam():
    default, explicit_default, changed = (
        emergent.run(SYMBOLS, overrides, out=str(index)).agent("listener").state_dict()
        for index, overrides in enumerate([{}, {"optimizer.betas": [0.9, 0.999]}, {"optimizer.betas": [0.5, 0.9]}])
    )
    torch.testing.assert_close(default, explicit_default, rtol=0, atol=0)
    assert not all(torch.equal(default[name], changed[name]) for name in default)
