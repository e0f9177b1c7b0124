"""Replays a trace on a CPU in preallocated memory, as a CUDA graph does on a GPU.

Every intermediate tensor keeps its address, so its views are created once. They are about half of a trace's nodes.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg

from emergent.evaluation.accuracy import MetricTensors
from emergent.vectorization.tracing import aten, find_base, find_mutated_bases, has_tag

UNINITIALIZED_ALLOCATIONS = (aten.empty.memory_format, aten.new_empty.default, aten.new_empty_strided.default)
SCALAR_OUT_OVERLOADS = {
    aten.mul.Scalar: aten.mul.out,
    aten.div.Scalar: aten.div.out,
    aten.__rshift__.Scalar: aten.bitwise_right_shift.Tensor_Scalar_out,
}
"""For frequent operators with a number as their second argument: an equivalent one that takes ``out``."""


@torch.no_grad()
def preallocate(module: GraphModule, inputs: Sequence[Tensor]) -> Callable[[], MetricTensors]:
    """Run ``module`` once, and return a function that repeats its kernels on the same tensors.

    Args:
        module: A trace with fixed shapes.
        inputs: Its arguments. The function reads their current values.

    Returns:
        The function. Each call overwrites the result of the previous one.
    """
    placeholders = module.graph.find_nodes(op="placeholder")
    values: dict[Node, Any] = dict(zip(placeholders, inputs, strict=True))
    kernels: list[Callable[[], object]] = []
    for node in module.graph.nodes:
        if node.op == "get_attr":
            values[node] = attrgetter(node.target)(module)
        elif node.op == "call_function":
            # These aliases keep their shapes if a later operator, such as squeeze_, changes those of the originals.
            args, kwargs = map_arg((node.args, node.kwargs), lambda source: _create_aliases(values[source]))
            values[node] = node.target(*map_arg(node.args, values.get), **map_arg(node.kwargs, values.get))
            kernel = partial(node.target, *args, **kwargs)
            if find_base(node) is node and values[node] is not None:
                if node.target not in UNINITIALIZED_ALLOCATIONS:
                    kernels.append(_bind_outputs(kernel, _create_aliases(values[node])))
            elif find_mutated_bases(node) and not has_tag(node, torch.Tag.inplace_view):
                kernels.append(kernel)
    metrics: Any = map_arg(module.graph.output_node().args[0], values.get)
    metrics = module.graph.process_outputs(metrics)

    def replay() -> MetricTensors:
        for kernel in kernels:
            kernel()
        return dict(metrics)

    return replay


def _create_aliases(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_create_aliases(item) for item in value]
    return value.detach() if isinstance(value, Tensor) else value


def _bind_outputs(kernel: partial[Any], outputs: Any) -> Callable[[], object]:
    """Return a function that writes the results of ``kernel`` to ``outputs``, which is one result or a list."""
    outputs = outputs if isinstance(outputs, list) else [outputs]
    if kernel.func is aten.clone.default:
        return partial(outputs[0].copy_, kernel.args[0])
    if kernel.func is aten.new_zeros.default:
        return partial(outputs[0].zero_)
    if match := _find_out_overload(kernel.func):
        overload, names = match
        return partial(overload, *kernel.args, **kernel.keywords, **dict(zip(names, outputs, strict=True)))

    def copy_results() -> None:
        results = kernel()
        for output, result in zip(outputs, results if isinstance(results, tuple | list) else [results]):
            if output is not None:
                output.copy_(result)

    return copy_results


@cache
def _find_out_overload(operator: Any) -> tuple[Any, list[str]] | None:
    """Return the overload that writes to ``out`` arguments, and their names. A generated one would only copy."""

    def list_inputs(overload: Any) -> list[str]:
        return [f"{argument.type} {argument.name}" for argument in overload._schema.arguments if not argument.is_out]

    if operator in SCALAR_OUT_OVERLOADS:
        return SCALAR_OUT_OVERLOADS[operator], ["out"]
    for name in operator.overloadpacket.overloads():
        overload = getattr(operator.overloadpacket, name)
        outputs = [argument for argument in overload._schema.arguments if argument.is_out]
        is_native = torch.Tag.generated not in overload.tags
        writes_tensors = outputs and all(str(argument.type) == "Tensor" for argument in outputs)
        if writes_tensors and is_native and list_inputs(overload) == list_inputs(operator):
            return overload, [argument.name for argument in outputs]
    return None
