"""Operations on batches of one-hot symbol strings."""

import torch
from torch import Tensor

from emergent import Channel, Signal, Spec


def compact_symbols(symbols: Tensor, keep: Tensor, max_length: int) -> tuple[Tensor, Tensor]:
    """Left-align the symbols for which ``keep`` is true, and drop the others.

    Args:
        symbols: One-hot, (batch, time, vocabulary).
        keep: Boolean, (batch, time).
        max_length: Longer strings are truncated.

    Returns:
        The symbols (batch, max_length, vocabulary), which are zero after each string's end, and the lengths (batch,).
    """
    # Dropped symbols are scattered to an additional last position, which is sliced off.
    indices = (keep.cumsum(1) - 1).masked_fill(~keep, max_length).clamp(max=max_length)
    zeros = symbols.new_zeros(len(symbols), max_length + 1, symbols.shape[2])
    compacted = zeros.scatter_add(1, indices[..., None].expand_as(symbols), symbols)[:, :max_length]
    return compacted, keep.sum(1).clamp(max=max_length)


def sample_strings(stage: Channel, spec: Spec, count: int, min_length: int) -> Signal:
    """Return ``count`` strings of uniform symbols, drawn from the random stream of ``stage``.

    About half have the full ``spec.length``. The lengths of the others are uniform from ``min_length``.
    """
    lengths = min_length + stage.randint(2 * (spec.length - min_length) + 1, count)
    symbols = torch.nn.functional.one_hot(stage.randint(spec.size, count, spec.length), spec.size)
    strings = Signal(symbols.float(), lengths.clamp(max=spec.length))
    return strings.with_data(strings.data * strings.mask[..., None])
