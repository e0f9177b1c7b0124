"""The parameter update of a pack. Each run's gradient is clipped separately, and has that run's learning rate."""

import math
from typing import Any

import torch
from torch import Tensor

from emergent.interfaces.parameter_update import Descent
from emergent.optim import adam
from emergent.optim.adam import ParameterState
from emergent.optim.schedule import scheduled
from emergent.vectorization.stacked_state import StackedState

Betas = tuple[float, float]


@torch.no_grad()
def update_stacked_parameters(optimizer: Descent, stacked: StackedState, exact: bool, compiles: bool = False) -> None:
    """Apply and clear the gradients of the stacked parameters that ``optimizer`` updates.

    Args:
        optimizer: The first run's.
        stacked: The state of all runs.
        exact: Whether each run must round as an unbatched run does.
        compiles: Whether the step will be compiled. The compiler fuses the update with the end of the backward pass.
    """
    config = optimizer.config

    def get_setting(name: str) -> Any:
        values = stacked.setting_stacks.get((id(config), name))
        if values is None:
            return getattr(config, name)
        return list(values.unbind(1)) if values.dim() == 2 else values

    states = [ParameterState(*(stacked.stacks[id(tensor)] for tensor in state)) for state in optimizer.adam.slots]
    if config.clip_norm:
        gradients = [state.parameter.grad for state in states if state.parameter.grad is not None]
        _clip_gradients(gradients, get_setting("clip_norm"))
    decay = get_setting("weight_decay")
    for group_key, schedule in {"": get_setting("learning_rate"), **config.learning_rates}.items():
        group = [
            state
            for state, key in zip(states, optimizer.learning_rate_keys)
            if key == group_key and state.parameter.grad is not None
        ]
        rate = scheduled(schedule, optimizer.progress)
        if compiles or any(isinstance(value, Tensor) and value.dim() for value in (rate, decay)):
            _update_pointwise(group, rate, decay, config.betas)
        elif exact:
            _update_exactly(group, rate, decay, config.betas)
        else:
            adam.update_parameters(group, rate, decay, config.betas)


def _clip_gradients(gradients: list[Tensor], max_norm: Tensor | float) -> None:
    if gradients:
        norms = torch.stack([gradient.reshape(len(gradient), -1).norm(dim=1) for gradient in gradients]).norm(dim=0)
        scale = (max_norm / (norms + 1e-6)).clamp(max=1).float()
        for gradient in gradients:
            gradient.mul_(_broadcast_over_runs(scale, gradient))


def _update_exactly(states: list[ParameterState], rate: Any, decay: float, betas: Betas) -> None:
    """The fused kernel rounds a tensor's last elements differently, so unaligned runs are passed separately."""
    for parameter, exp_avg, exp_avg_sq, step_count in states:
        assert parameter.grad is not None
        parameters, gradients, exp_avgs, exp_avg_sqs = (
            list(stack.unbind()) if exp_avg[0].numel() % 64 else [stack]
            for stack in (parameter, parameter.grad.contiguous(), exp_avg, exp_avg_sq)
        )
        step_counts = [step_count.add_(1)] * len(parameters)
        adam.apply_fused_update(parameters, gradients, exp_avgs, exp_avg_sqs, step_counts, rate, decay, betas)
        parameter.grad = None


def _update_pointwise(states: list[ParameterState], rate: Any, decay: Any, betas: Betas) -> None:
    """AdamW's equations, for ``rate`` and ``decay`` of shape (runs,). torch's fused kernel takes only scalars."""
    for parameter, exp_avg, exp_avg_sq, step_count in states:
        assert parameter.grad is not None
        step_count.add_(1)
        # This is 1 - beta**step_count. The compiler repeats it for every element, and pow is slower than expm1.
        correction, square_correction = (-(step_count * math.log(max(beta, 1e-30))).expm1() for beta in betas)
        exp_avg.lerp_(parameter.grad, 1 - betas[0])
        exp_avg_sq.lerp_(parameter.grad.square(), 1 - betas[1])
        direction = exp_avg / ((exp_avg_sq / square_correction).sqrt() + adam.EPSILON)
        parameter.mul_(_broadcast_over_runs(1 - rate * decay, parameter))
        parameter.sub_(direction * _broadcast_over_runs(rate / correction, parameter))
        parameter.grad = None


def _broadcast_over_runs(values: Tensor | float, stack: Tensor) -> Tensor | float:
    """Reshape one value per run so that it broadcasts against ``stack``."""
    return values.float().view(-1, *[1] * (stack.dim() - 1)) if isinstance(values, Tensor) else values
