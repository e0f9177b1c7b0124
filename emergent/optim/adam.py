"""Fused AdamW through torch's functional API. `torch.optim.AdamW` imports torch._dynamo, which takes over a second."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

BETAS = (0.9, 0.999)
EPSILON = 1e-8


class ParameterState(NamedTuple):
    """A parameter and Adam's state for it."""

    parameter: Tensor
    exp_avg: Tensor
    """The exponential moving average of the gradient."""
    exp_avg_sq: Tensor
    """The exponential moving average of the squared gradient."""
    step: Tensor
    """The number of updates so far, as a 0-dimensional tensor."""


class Adam(nn.Module):
    """AdamW as a module. Its state consists of buffers, so it is saved with the module that holds it.

    Args:
        weights: The parameters to update.

    Attributes:
        slots: Each parameter with its state, as a `ParameterState`.
    """

    def __init__(self, weights: Sequence[Tensor]) -> None:
        super().__init__()
        self.slots = [
            ParameterState(parameter, torch.zeros_like(parameter), torch.zeros_like(parameter), parameter.new_zeros(()))
            for parameter in weights
        ]
        for index, state in enumerate(self.slots):  # These names are checkpoint keys.
            self.register_buffer(f"mean{index}", state.exp_avg)
            self.register_buffer(f"square{index}", state.exp_avg_sq)
            self.register_buffer(f"steps{index}", state.step)

    def step(
        self,
        learning_rate: float,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        betas: tuple[float, float] = BETAS,
    ) -> None:
        """Update the parameters that have a gradient, and set those gradients to None.

        Args:
            learning_rate: The learning rate of this step.
            weight_decay: The decoupled weight decay.
            clip_norm: The maximum total L2 norm of the gradients, or None for no clipping.
            betas: The decay rates of the moving averages of the gradient and of its square.
        """
        if clip_norm:
            clip_gradients([state.parameter for state in self.slots], clip_norm)
        update_parameters(self.slots, learning_rate, weight_decay, betas)


@torch.no_grad()
def clip_gradients(parameters: Sequence[Tensor], max_norm: float) -> None:
    """Scale the gradients of ``parameters`` in place, so that their total L2 norm is at most ``max_norm``."""
    if any(parameter.grad is not None for parameter in parameters):
        nn.utils.clip_grad_norm_(parameters, max_norm)


@torch.no_grad()
def update_parameters(
    states: Sequence[ParameterState], learning_rate: float | Tensor, weight_decay: float, betas: tuple[float, float]
) -> None:
    """Apply one AdamW step to the parameters that have a gradient, and set those gradients to None."""
    active_states = [state for state in states if state.parameter.grad is not None]
    if not active_states:
        return
    parameters, exp_avgs, exp_avg_sqs, steps = map(list, zip(*active_states))
    gradients = [parameter.grad for parameter in parameters]
    options = _get_kernel_options(learning_rate, weight_decay, betas)
    adamw(parameters, gradients, exp_avgs, exp_avg_sqs, [], steps, fused=True, **options)
    for parameter in parameters:
        parameter.grad = None


def apply_fused_update(
    parameters: list[Tensor],
    gradients: list[Tensor],
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    steps: list[Tensor],
    learning_rate: float | Tensor,
    weight_decay: float,
    betas: tuple[float, float],
) -> None:
    """Apply one AdamW step with ``steps`` that are already incremented, and that several parameters may share.

    The five lists have one item per parameter. The gradients are not cleared.
    """
    # The public `adamw` increments every item of `steps`, so it would need a copy of a shared counter per parameter.
    # With those copies, updating 32 tensors of 200 elements on a CPU was measured to take six times as long.
    options = _get_kernel_options(learning_rate, weight_decay, betas)
    torch._fused_adamw_(parameters, gradients, exp_avgs, exp_avg_sqs, [], steps, **options)


def _get_kernel_options(
    learning_rate: float | Tensor, weight_decay: float, betas: tuple[float, float]
) -> dict[str, Any]:
    if isinstance(learning_rate, Tensor) and learning_rate.is_cuda:
        learning_rate = learning_rate.float()  # The CUDA kernel reads it as float32.
    return {
        "lr": learning_rate,
        "weight_decay": weight_decay,
        "beta1": betas[0],
        "beta2": betas[1],
        "eps": EPSILON,
        "amsgrad": False,
        "maximize": False,
    }
