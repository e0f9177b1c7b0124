"""Traces a training step into a graph of ATen operators, which then runs without the plugins, vmap or autograd."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from emergent.evaluation.accuracy import MetricTensors

aten = torch.ops.aten

Step = Callable[[Tensor, Any], MetricTensors]
"""Takes the runs' keys, shape (runs,), and the stage's progress. Returns the step's metrics, each of shape (runs,)."""

IDENTITY_OPERATORS = (aten.detach.default, aten.alias.default)
RESHAPE_OPERATORS = (aten.view.default, aten._unsafe_view.default, aten.expand.default)


def trace_step(step: Step, keys: Tensor, progress: Tensor, state: Sequence[Tensor]) -> GraphModule:
    """Run ``step`` once, and return it as a module that takes ``(keys, progress, *state)``.

    Args:
        step: The forward pass, the backward pass and the parameter update.
        keys: Example keys, shape (runs,).
        progress: An example progress, as a float64 scalar.
        state: Every tensor that ``step`` mutates. The caller restores them.

    Raises:
        RuntimeError: If the step reads a tensor's value on the host, or draws from torch's global generator.
    """
    from unittest.mock import patch

    from torch.fx.experimental.proxy_tensor import make_fx  # It takes a second to import.

    # The tracer identifies tensors by object, so the step's own references to `state` become the graph's inputs.
    # It also stores a Python stack for each operator, which takes a third of its time unless tracebacklimit is 0.
    with patch.object(sys, "tracebacklimit", 0, create=True):
        module = make_fx(lambda keys, progress, *state: step(keys, progress))(keys, progress, *state)
    for node in module.graph.nodes:
        if has_tag(node, torch.Tag.nondeterministic_seeded) and not _is_attention(node):
            raise RuntimeError(f"{node.target} draws from torch's global generator; use self.rand or self.randint")
        if _has_data_dependent_shape(node):
            raise RuntimeError(f"the output shape of {node.target} depends on tensor values")
    remove_redundant_nodes(module)
    return module


def preload_tracer() -> None:
    """Import what the first trace of a process imports, which takes about as long as tracing a step."""
    trace_step(lambda keys, progress: {"": keys * progress}, torch.ones(1), torch.ones(()), [])


def has_tag(node: Node, tag: torch.Tag) -> bool:
    """Return whether ``node`` calls an operator with this tag."""
    return tag in getattr(node.target, "tags", ())


def _is_attention(node: Node) -> bool:
    """Attention kernels are tagged as random for their dropout argument alone."""
    arguments = node.normalized_arguments(node.graph.owning_module, normalize_to_only_use_kwargs=True)  # type: ignore[arg-type]
    return arguments is not None and arguments.kwargs.get("dropout_p") == 0


def _has_data_dependent_shape(node: Node) -> bool:
    if node.target is aten.index.Tensor:  # Its shape depends on values only if an index is a mask.
        return any(index.meta["val"].dtype == torch.bool for index in node.all_input_nodes[1:] if "val" in index.meta)
    return has_tag(node, torch.Tag.dynamic_output_shape)


def count_output_bytes(module: GraphModule) -> int:
    """Return the total size of the tensors that one call of ``module`` allocates."""
    allocations = (node for node in module.graph.nodes if node.op == "call_function" and find_base(node) is node)
    return sum(value.nbytes for node in allocations if isinstance(value := node.meta.get("val"), Tensor))


def find_base(node: Node) -> Node:
    """Return the node that allocated the memory of ``node``, following views and in-place operators."""
    while node.op == "call_function" and node.all_input_nodes:
        schema = getattr(node.target, "_schema", None)
        is_alias = schema is None or any(result.alias_info for result in schema.returns)  # getitem has no schema.
        if not is_alias and node.target is not aten._unsafe_view.default:
            break
        node = node.all_input_nodes[0]
    return node


def find_mutated_bases(node: Node) -> list[Node]:
    """Return `find_base` of every tensor that ``node`` writes to."""
    mutated: list[Node] = []
    if (schema := getattr(node.target, "_schema", None)) and schema.is_mutable:
        values = dict(zip((argument.name for argument in schema.arguments), node.args)) | node.kwargs
        for argument in schema.arguments:
            if argument.alias_info and argument.alias_info.is_write:
                torch.fx.map_arg(values.get(argument.name), mutated.append)
    return list(map(find_base, mutated))


def remove_redundant_nodes(module: GraphModule) -> None:
    """Remove unused nodes, views that change nothing, and repeated computations. No result changes.

    At every time step, a speaker evaluates its schedules again, and under vmap autocast casts its parameters again.
    """
    graph = module.graph
    mutated = {base for node in graph.nodes for base in find_mutated_bases(node)}
    reshaped_in_place = {find_base(node) for node in graph.nodes if has_tag(node, torch.Tag.inplace_view)}
    versions: Counter[Node] = Counter()
    first_nodes: dict[object, Node] = {}
    for node in graph.nodes:
        versions.update(written := find_mutated_bases(node))
        bases = list(map(find_base, node.all_input_nodes))
        if node.op != "call_function" or written or node in mutated or reshaped_in_place.intersection(bases):
            continue
        key = (node.target, repr(node.args), repr(node.kwargs), *(versions[base] for base in bases))
        replacement = node.all_input_nodes[0] if _is_identity(node) else first_nodes.setdefault(key, node)
        if replacement is not node:
            node.replace_all_uses_with(replacement)
    graph.eliminate_dead_code()
    module.recompile()


def _is_identity(node: Node) -> bool:
    if node.target in RESHAPE_OPERATORS and node.all_input_nodes and "val" in (source := node.all_input_nodes[0]).meta:
        return node.meta["val"].shape == source.meta["val"].shape
    return node.target in IDENTITY_OPERATORS
