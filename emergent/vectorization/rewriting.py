"""Rewrites the matrix products of a traced step into forms that a GPU computes faster. Only rounding changes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from emergent.vectorization.tracing import find_base, find_mutated_bases

aten = torch.ops.aten

LINEAR_OPERATORS = (
    aten._to_copy.default,
    aten._unsafe_view.default,
    aten.view.default,
    aten.transpose.int,
    aten.permute.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.clone.default,
)
"""Unary operators f for which f(a) + f(b) = f(a + b)."""
MIN_MERGED_TERMS = 3
ALIGNMENT = 8
"""In bfloat16 elements. cuBLAS uses its fast tensor-core kernels only if every dimension is a multiple of this."""


def merge_gradient_sums(module: GraphModule) -> None:
    """Turn a sum of batched products into one product of concatenated operands, and likewise a sum of row sums.

    Autograd computes the gradient of a recurrent weight as one product per time step, and adds them up.
    """
    graph = module.graph
    indices = {node: index for index, node in enumerate(graph.nodes)}
    writes: dict[Node, list[int]] = {}
    for node, index in indices.items():
        for base in find_mutated_bases(node):
            writes.setdefault(base, []).append(index)
    concatenations: dict[object, Node] = {}

    def is_stable(reduction: Node, total: Node) -> bool:
        """Whether the reduction would give the same result if it were computed as late as the total."""
        bases = [find_base(node) for node in (reduction, *reduction.all_input_nodes)]
        return not any(indices[reduction] < index < indices[total] for base in bases for index in writes.get(base, ()))

    def concatenate_operands(operands: Sequence[Any], dim: int) -> Node:
        if all(operand.target is aten.transpose.int and operand.args[1:] == (1, 2) for operand in operands):
            transposed = concatenate_operands([operand.args[0] for operand in operands], 3 - dim)
            return _add_call(graph, aten.transpose.int, transposed, 1, 2)
        if (key := (tuple(operands), dim)) not in concatenations:
            concatenations[key] = _add_call(graph, aten.cat.default, list(operands), dim)
        return concatenations[key]

    for total in [node for node in indices if _is_addition(node) and not _is_partial_sum(node)]:
        groups: dict[object, list[list[Node]]] = {}
        for term in _find_terms(total):
            chain = _find_linear_chain(term)
            is_mergeable = _is_reduction(chain[0]) and is_stable(chain[0], total)
            groups.setdefault(_describe_chain(chain) if is_mergeable else object(), []).append(chain)
        if max(map(len, groups.values())) < MIN_MERGED_TERMS:
            continue
        terms = []
        with graph.inserting_before(total):
            for chains in groups.values():
                if len(chains) < MIN_MERGED_TERMS:
                    terms += [chain[-1] for chain in chains]
                    continue
                first, *unary_nodes = chains[0]
                left, right = zip(*(chain[0].args[:2] for chain in chains))
                if first.target is aten.bmm.default:
                    term = _add_call(graph, first.target, concatenate_operands(left, 2), concatenate_operands(right, 1))
                else:
                    term = _add_call(graph, first.target, concatenate_operands(left, 1), *first.args[1:])
                for node in unary_nodes:
                    term = _add_call(graph, node.target, term, *node.args[1:], **node.kwargs)
                terms.append(term)
            result = terms[0]
            for term in terms[1:]:
                result = _add_call(graph, aten.add.Tensor, result, term)
        total.replace_all_uses_with(result)
        indices[result] = indices[total]
    graph.eliminate_dead_code()
    module.recompile()


def fold_transposes(module: GraphModule) -> None:
    """Replace ``(A @ B).T`` by ``B.T @ A.T``, so that a weight's gradient has the memory layout of the weight."""
    graph = module.graph
    for node in graph.find_nodes(op="call_function", target=aten.transpose.int):
        product, *casts = _find_linear_chain(node.all_input_nodes[0])
        is_product = product.target is aten.bmm.default and len(product.users) == 1
        if node.args[1:] != (1, 2) or not is_product or any(cast.target is not aten._to_copy.default for cast in casts):
            continue
        if any(user.target in (aten.view.default, aten._unsafe_view.default) for user in node.users):
            continue  # A view depends on the strides.
        with graph.inserting_before(product):
            left, right = (_add_call(graph, aten.transpose.int, operand, 1, 2) for operand in product.args)
            result = _add_call(graph, aten.bmm.default, right, left)
            for cast in casts:
                result = _add_call(graph, cast.target, result, **cast.kwargs)
        node.replace_all_uses_with(result)
    graph.eliminate_dead_code()
    module.recompile()


def align_products(module: GraphModule) -> None:
    """Zero-pad batched bfloat16 products to multiples of `ALIGNMENT`. The compiler fuses the padding."""
    graph = module.graph
    for node in graph.find_nodes(op="call_function", target=aten.bmm.default):
        left, right = node.args
        (_, rows, inner), columns = left.meta["val"].shape, right.meta["val"].shape[2]
        row_padding, inner_padding, column_padding = (-size % ALIGNMENT for size in (rows, inner, columns))
        if node.meta["val"].dtype != torch.bfloat16 or not (row_padding or inner_padding or column_padding):
            continue
        with graph.inserting_before(node):
            left, right = (
                _pad_matrices(left, row_padding, inner_padding),
                _pad_matrices(right, inner_padding, column_padding),
            )
            result = _add_call(graph, aten.bmm.default, left, right)
            result = _add_call(graph, aten.slice.Tensor, result, 1, 0, rows)
            result = _add_call(graph, aten.slice.Tensor, result, 2, 0, columns)
            result = _add_call(graph, aten.clone.default, result, memory_format=torch.contiguous_format)
        node.replace_all_uses_with(result)
    graph.eliminate_dead_code()
    module.recompile()


def _pad_matrices(matrices: Node, row_count: int, column_count: int) -> Node:
    if not (row_count or column_count):
        return matrices
    return _add_call(matrices.graph, aten.constant_pad_nd.default, matrices, [0, column_count, 0, row_count])


def _add_call(graph: torch.fx.Graph, operator: Any, *args: Any, **kwargs: Any) -> Node:
    """Insert a call of ``operator``, with the shape and dtype of its result in ``meta["val"]``."""
    node = graph.call_function(operator, args, kwargs)
    examples = torch.fx.map_arg(args, lambda source: _to_meta(source.meta["val"]))
    node.meta["val"] = operator(*examples, **{name: value for name, value in kwargs.items() if name != "device"})
    return node


def _to_meta(value: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")


def _is_addition(node: Node) -> bool:
    """Whether it adds two tensors, without broadcasting or type promotion."""
    if node.target is not aten.add.Tensor or node.kwargs or len(node.all_input_nodes) != 2:
        return False
    values: list[Any] = [source.meta.get("val") for source in (node, *node.all_input_nodes)]
    return all(value is not None for value in values) and len({(value.shape, value.dtype) for value in values}) == 1


def _is_partial_sum(node: Node) -> bool:
    return _is_addition(node) and len(node.users) == 1 and _is_addition(next(iter(node.users)))


def _find_terms(total: Node) -> list[Node]:
    terms, pending = [], list(total.all_input_nodes)
    while pending:
        if _is_partial_sum(node := pending.pop()):
            pending += node.all_input_nodes
        else:
            terms.append(node)
    return terms


def _find_linear_chain(term: Node) -> list[Node]:
    """Return the nodes from the first that is no linear unary operator to ``term``."""
    chain = [term]
    while chain[0].target in LINEAR_OPERATORS and len(chain[0].users) == 1:
        chain.insert(0, chain[0].all_input_nodes[0])
    return chain


def _is_reduction(node: Node) -> bool:
    """Whether it is a batched product, or a sum over the rows of a batch of matrices, with no other user."""
    is_row_sum = node.target is aten.sum.dim_IntList and node.args[1] == [1] and not node.kwargs
    return len(node.users) == 1 and bool(node.target is aten.bmm.default or is_row_sum)


def _describe_chain(chain: list[Node]) -> object:
    """Equal for terms that can be merged."""
    options = [(node.target, repr(node.args[1:]), repr(node.kwargs)) for node in chain[1:]]
    result = chain[0].meta["val"]
    return chain[0].target, result.shape, result.dtype, tuple(options)
