"""torch's recurrent layers as linear ones, since their kernels take one set of parameters, and a pack has many."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

State = tuple[Tensor, ...]
"""The hidden state, and for an LSTM also the cell state."""
UpdateState = Callable[[Tensor, Tensor, State], State]


def find_rnn_forward(module: nn.Module, use_gate_kernel: bool = True) -> Callable[..., Any] | None:
    """Return a ``forward`` for one of torch's recurrent layers or cells, or None for any other module.

    With ``use_gate_kernel``, a GRU on a GPU calls torch's kernel for its gates, which the compiler cannot fuse.
    """
    forward, update_state = type(module).forward, partial(_update_state, module, use_gate_kernel)
    if forward in (nn.RNNCell.forward, nn.GRUCell.forward, nn.LSTMCell.forward):
        return partial(_run_cell, module, update_state)
    if forward in (nn.RNN.forward, nn.GRU.forward, nn.LSTM.forward):
        return partial(_run_layers, module, update_state)
    return None


def _run_cell(module: Any, update_state: UpdateState, input: Tensor, hx: Any = None) -> Any:
    state = _get_initial_state(module, hx, input.new_zeros(len(input), module.hidden_size))
    input_gates = _apply_linear(input, module.weight_ih, module.bias_ih)
    state = update_state(input_gates, _apply_linear(state[0], module.weight_hh, module.bias_hh), state)
    return state if len(state) > 1 else state[0]


def _run_layers(module: Any, update_state: UpdateState, input: Tensor, hx: Any = None) -> tuple[Tensor, Any]:
    if not isinstance(input, Tensor) or module.proj_size or (module.dropout and module.training):
        raise RuntimeError("a recurrent layer with a PackedSequence, proj_size or dropout cannot be vectorized")
    sequence = input.transpose(0, 1) if module.batch_first else input
    direction_count = 1 + module.bidirectional
    zeros = sequence.new_zeros(module.num_layers * direction_count, sequence.shape[1], module.hidden_size)
    initial_states = _get_initial_state(module, hx, zeros)
    final_states: list[State] = []
    for layer in range(module.num_layers):
        direction_outputs = []
        for suffix in [f"l{layer}", f"l{layer}_reverse"][:direction_count]:
            weight_ih, bias_ih, weight_hh, bias_hh = (
                getattr(module, f"{name}_{suffix}", None) for name in ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
            )
            order = slice(None, None, -1 if suffix.endswith("reverse") else 1)
            state, outputs = tuple(states[len(final_states)] for states in initial_states), []
            for input_gates in _apply_linear(sequence, weight_ih, bias_ih).unbind()[order]:
                state = update_state(input_gates, _apply_linear(state[0], weight_hh, bias_hh), state)
                outputs.append(state[0])
            final_states.append(state)
            direction_outputs.append(torch.stack(outputs[order]))
        sequence = torch.cat(direction_outputs, 2) if module.bidirectional else direction_outputs[0]
    stacked_states = tuple(torch.stack(states) for states in zip(*final_states))
    output = sequence.transpose(0, 1) if module.batch_first else sequence
    return output, stacked_states if len(stacked_states) > 1 else stacked_states[0]


def _apply_linear(input: Tensor, weight: Any, bias: Any) -> Tensor:
    """Under vmap, autocast misses the bias of ``F.linear``, which would promote the result to float32."""
    if bias is not None and torch.is_autocast_enabled(input.device.type):
        bias = bias.to(torch.get_autocast_dtype(input.device.type))
    return F.linear(input, weight, bias)


def _get_initial_state(module: nn.Module, hx: Any, zeros: Tensor) -> State:
    if isinstance(module, nn.LSTM | nn.LSTMCell):
        return (zeros, zeros) if hx is None else tuple(hx)
    return (zeros if hx is None else hx,)


def _update_state(module: Any, use_gate_kernel: bool, input_gates: Tensor, hidden_gates: Tensor, state: State) -> State:
    """Compute one time step from the projections of the input and the hidden state, by torch's documented equations."""
    if isinstance(module, nn.LSTM | nn.LSTMCell):
        input_gate, forget_gate, cell_gate, output_gate = (input_gates + hidden_gates).chunk(4, 1)
        cell = forget_gate.sigmoid() * state[1] + input_gate.sigmoid() * cell_gate.tanh()
        return output_gate.sigmoid() * cell.tanh(), cell
    if isinstance(module, nn.RNN | nn.RNNCell):
        preactivation = input_gates + hidden_gates
        return (preactivation.relu() if module.nonlinearity == "relu" else preactivation.tanh(),)
    hidden = state[0].to(hidden_gates.dtype)
    if hidden_gates.is_cuda and use_gate_kernel:
        return (_FusedGates.apply(input_gates, hidden_gates, hidden),)
    input_reset, input_update, input_new = input_gates.chunk(3, 1)
    hidden_reset, hidden_update, hidden_new = hidden_gates.chunk(3, 1)
    new_gate = (input_new + (input_reset + hidden_reset).sigmoid() * hidden_new).tanh()
    return (new_gate + (input_update + hidden_update).sigmoid() * (hidden - new_gate),)


class _FusedGates(torch.autograd.Function):
    """Calls torch's CUDA kernel for a GRU's gates, which has no parameters, on the rows of all runs at once."""

    @staticmethod
    def forward(input_gates: Tensor, hidden_gates: Tensor, hidden: Tensor) -> Tensor:
        raise NotImplementedError("_FusedGates can only be called under vmap")

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *inputs: Tensor) -> tuple[Tensor, int]:
        rows = [
            (tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)).flatten(0, 1)
            for tensor, dim in zip(inputs, in_dims)
        ]
        hidden = torch.ops.aten._thnn_fused_gru_cell(*(tensor.contiguous() for tensor in rows))[0]
        return hidden.unflatten(0, (info.batch_size, -1)), 0
