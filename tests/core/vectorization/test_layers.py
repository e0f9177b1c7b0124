"""The batched forms of convolution and batch normalisation equal torch's layers."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from emergent.vectorization.layers import find_batched_forward

PAIRS = st.tuples(st.integers(1, 3), st.integers(1, 4))


def compute_output_and_gradients(module, forward, input):
    output = forward(input)
    return output, torch.autograd.grad((output * output.detach().cos()).sum(), [input, *module.parameters()])


@given(kernel=PAIRS, stride=PAIRS, padding=PAIRS, bias=st.booleans())
def test_banded_convolution_equals_conv2d(kernel, stride, padding, bias):
    torch.manual_seed(0)
    module = nn.Conv2d(2, 3, kernel, stride, (padding[0] - 1, padding[1] - 1), bias=bias).double()
    input = torch.randn(2, 2, 6, 9, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(
        compute_output_and_gradients(module, find_batched_forward(module), input),
        compute_output_and_gradients(module, module, input),
    )


@pytest.mark.parametrize("options", [{"groups": 2}, {"dilation": 2}, {"padding": "same"}, {"padding_mode": "reflect"}])
def test_other_convolutions_keep_their_forward(options):
    assert find_batched_forward(nn.Conv2d(2, 2, 3, **options)) is None


@pytest.mark.parametrize("options", [{}, {"affine": False}, {"momentum": None}, {"track_running_stats": False}])
@pytest.mark.parametrize(("layer", "shape"), [(nn.BatchNorm1d, (8, 3)), (nn.BatchNorm2d, (4, 3, 2, 5))])
def test_batch_normalisation_equals_torch(layer, shape, options):
    torch.manual_seed(0)
    expected = layer(3, **options).double()
    for parameter in expected.parameters():
        nn.init.normal_(parameter)
    actual = copy.deepcopy(expected)
    for training in (True, True, False):
        input = torch.randn(shape, dtype=torch.float64).mul_(2).add_(1).requires_grad_()
        torch.testing.assert_close(
            compute_output_and_gradients(actual.train(training), find_batched_forward(actual), input),
            compute_output_and_gradients(expected.train(training), expected, input),
            rtol=1e-4,
            atol=1e-5,
        )
        torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=1e-4, atol=1e-5)
