"""GRU bias initialization, and a GRU over symbol sequences that computes each distinct prefix of a batch once."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emergent import fixed_shapes


def add_update_gate_bias(bias: Tensor, offset: float) -> None:
    """Add ``offset`` to the update gates of a GRU's ``bias`` (3 * hidden,). At 0, a step replaces half of the state."""
    bias.data.view(3, -1)[1] += offset


def init_chrono_bias(bias: Tensor, length: int) -> None:
    """Shift a GRU's update-gate ``bias`` for time constants of up to ``length`` steps (Tallec and Ollivier, 2018)."""
    update_gates = bias.data.view(3, -1)[1]
    update_gates += torch.linspace(1, max(length - 1, 1), len(update_gates)).log()


class PrefixStates:
    """The GRU states of a batch of symbol sequences, with one state per distinct prefix.

    A vocabulary of five symbols has only 5, 25, 125, ... prefixes, whatever the batch size. Deduplication saves
    arithmetic, which is the bottleneck on a CPU. It is disabled on a GPU, where kernel launches are the bottleneck,
    and when fixed shapes are required.

    Args:
        cell: The GRU cell.
        states: The initial states, (batch, hidden).
        state_ids: Integers (batch,) that are equal only for rows with identical states. None treats all as distinct.

    Attributes:
        states: The current states, (prefixes, hidden).
        index: The prefix of each row, (batch,), or None if ``states`` has one row per sequence.
    """

    def __init__(self, cell: nn.GRUCell, states: Tensor, state_ids: Tensor | None) -> None:
        self.cell, self.states = cell, states
        self._embeddings: Tensor | None = None
        self.index: Tensor | None = None
        if not (states.is_cuda or fixed_shapes()):
            rows = torch.arange(len(states))
            unique_ids, self.index = (rows, rows) if state_ids is None else state_ids.unique(return_inverse=True)
            representative_rows = torch.empty_like(unique_ids).scatter_(0, self.index, rows)
            self.states = states.index_select(0, _pad_to_bucket_size(representative_rows))

    def expand_to_batch(self, per_prefix: Tensor) -> Tensor:
        """Gather a tensor (prefixes, ...) to (batch, ...)."""
        return per_prefix if self.index is None else per_prefix.index_select(0, self.index)

    def step(self, symbols: Tensor, embeddings: Tensor, has_ended: Tensor | None = None) -> None:
        """Advance the states by one symbol.

        Args:
            symbols: One-hot or relaxed symbols, (batch, options).
            embeddings: The GRU's input for each symbol, (options, input size).
            has_ended: Boolean, (batch,). These rows keep their state.
        """
        if self.index is not None and (symbols.requires_grad or not _are_one_hot(symbols, has_ended)):
            # Rows with different gradients or different mixtures of symbols cannot share a state.
            self.states, self.index = self.expand_to_batch(self.states), None
        if self.index is None:
            old_states = self.states
            new_states = self.cell(symbols @ embeddings, old_states)
        else:
            old_states, new_states, has_ended = self._extend_prefixes(symbols.argmax(1), embeddings, has_ended)
        self.states = new_states if has_ended is None else torch.where(has_ended[:, None], old_states, new_states)

    def _extend_prefixes(
        self, symbol_indices: Tensor, embeddings: Tensor, has_ended: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Update ``index``. Return each new prefix's state before and after its last symbol, and whether it ended."""
        assert self.index is not None
        cell, option_count = self.cell, len(embeddings)
        if has_ended is not None:
            symbol_indices = symbol_indices.masked_fill(has_ended, option_count)
        keys, self.index = (self.index * (option_count + 1) + symbol_indices).unique(return_inverse=True)
        keys = _pad_to_bucket_size(keys)
        parents, last_symbols = keys // (option_count + 1), keys % (option_count + 1)
        if embeddings is not self._embeddings:
            self._embeddings = embeddings
            self._input_gates_by_symbol = F.linear(embeddings, cell.weight_ih, cell.bias_ih)
        input_gates = self._input_gates_by_symbol.index_select(0, last_symbols.clamp(max=option_count - 1))
        hidden_gates = F.linear(self.states, cell.weight_hh, cell.bias_hh).index_select(0, parents)
        old_states = self.states.index_select(0, parents).to(hidden_gates.dtype)
        # The equations of nn.GRUCell. Its two matrix products were computed once per symbol and once per parent.
        sizes = [2 * cell.hidden_size, cell.hidden_size]
        input_reset_update, input_candidate = input_gates.split_with_sizes(sizes, 1)
        hidden_reset_update, hidden_candidate = hidden_gates.split_with_sizes(sizes, 1)
        reset, update = (input_reset_update + hidden_reset_update).sigmoid().chunk(2, 1)
        new_states = torch.lerp(torch.addcmul(input_candidate, reset, hidden_candidate).tanh(), old_states, update)
        return old_states, new_states, None if has_ended is None else last_symbols == option_count


def _are_one_hot(symbols: Tensor, has_ended: Tensor | None) -> bool:
    is_one_hot = (symbols.amax(1) == 1) & (symbols.count_nonzero(1) == 1)
    return bool((is_one_hot if has_ended is None else is_one_hot | has_ended).all())


def _pad_to_bucket_size(indices: Tensor) -> Tensor:
    """Under autocast, zero-pad to one of few lengths: for bfloat16, oneDNN compiles and caches a kernel per shape."""
    if not torch.is_autocast_enabled("cpu"):
        return indices
    multiple = max(16, 2 ** (len(indices).bit_length() - 4))
    return F.pad(indices, (0, -len(indices) % multiple))
