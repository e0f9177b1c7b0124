"""Convolutions and batch normalisation in forms that vmap batches well over the runs of a pack."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MAX_BANDED_WIDTH = 1024
"""The maximum of columns × channels for a convolution as a banded matrix, whose size grows with its square."""


def find_batched_forward(module: nn.Module) -> Callable[..., Any] | None:
    """Return a replacement for ``module.forward`` under vmap, or None if torch's own serves."""
    forward = type(module).forward
    if forward is nn.Conv2d.forward and isinstance(module, nn.Conv2d):
        is_plain = module.groups == 1 and module.dilation == (1, 1) and module.padding_mode == "zeros"
        return partial(_apply_convolution, module) if is_plain and not isinstance(module.padding, str) else None
    if forward is nn.BatchNorm2d.forward:  # The 1d and 3d classes inherit the same function.
        return partial(_apply_batch_norm, module)
    return None


def _apply_convolution(module: Any, input: Tensor) -> Tensor:
    """Compute a convolution as one matrix product, where cuDNN would launch kernels for each run.

    Each output row is the product of the input rows under the kernel with a banded matrix that holds the weights.
    ``input`` has shape (batch, channels, rows, columns).
    """
    if input.dim() != 4 or input.shape[3] * max(module.in_channels, module.out_channels) > MAX_BANDED_WIDTH:
        return nn.Conv2d.forward(module, input)
    (kernel_rows, kernel_columns), (row_stride, column_stride) = module.kernel_size, module.stride
    (row_padding, column_padding), (row_count, column_count) = module.padding, input.shape[2:]
    output_rows = (row_count + 2 * row_padding - kernel_rows) // row_stride + 1
    output_columns = (column_count + 2 * column_padding - kernel_columns) // column_stride + 1

    arange = partial(torch.arange, device=input.device)
    offsets = arange(column_count)[:, None] - (arange(output_columns) * column_stride - column_padding)
    selector = (arange(kernel_columns)[:, None, None] == offsets).to(module.weight.dtype)
    banded = torch.einsum("oirk,kcd->rcido", module.weight, selector).flatten(3).flatten(0, 2)

    if torch.is_autocast_enabled(input.device.type):  # Before the rows are copied.
        input = input.to(torch.get_autocast_dtype(input.device.type))
    rows = F.pad(input.permute(0, 2, 3, 1).flatten(2), (0, 0, row_padding, row_padding))
    windows = torch.cat([rows[:, start::row_stride][:, :output_rows] for start in range(kernel_rows)], 2)
    output = (windows.flatten(0, 1) @ banded).view(len(input), output_rows, output_columns, module.out_channels)
    if module.bias is not None:
        output = output + module.bias.to(output.dtype)
    return output.permute(0, 3, 1, 2)


def _apply_batch_norm(module: Any, input: Tensor) -> Tensor:
    """Normalise in float32. vmap's rule for cuDNN fails on bfloat16 inputs with float32 running statistics."""
    values = input.movedim(1, -1).float()
    if module.training or module.running_mean is None:
        variance, mean = torch.var_mean(values, tuple(range(values.dim() - 1)), correction=0)
        if module.training and module.track_running_stats:
            count = values.numel() // values.shape[-1]
            module.num_batches_tracked.add_(1)
            momentum = 1 / module.num_batches_tracked if module.momentum is None else module.momentum
            module.running_mean.add_(momentum * (mean.detach() - module.running_mean))
            module.running_var.add_(momentum * (variance.detach() * count / (count - 1) - module.running_var))
    else:
        variance, mean = module.running_var, module.running_mean
    scale = (variance + module.eps).rsqrt() * (1 if module.weight is None else module.weight)
    shift = (0 if module.bias is None else module.bias) - mean * scale
    return torch.addcmul(shift, values, scale).to(input.dtype).movedim(-1, 1)
