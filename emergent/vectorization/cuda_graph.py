"""Compiles a traced step, and captures it as CUDA graphs: one for each segment between operators that need the host."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter

from emergent.evaluation.accuracy import MetricTensors
from emergent.vectorization.tracing import has_tag

COMPILER_OPTIONS: dict[str, Any] = {
    "deterministic": True,  # Otherwise reductions are tuned by timing, and a resumed run could round differently.
    "shape_padding": False,  # This is decided by timing too. `align_products` does it from the shapes.
}


class SegmentedStep:
    """A traced step, split at each operator that is tagged ``cudagraph_unsafe``, such as a speech synthesiser's.

    Args:
        module: The result of `trace_step`.
        compile_segments: Whether to pass the other segments to ``torch.compile``.
    """

    def __init__(self, module: GraphModule, compile_segments: bool) -> None:
        from torch.fx.passes.split_module import split_module

        indices, index = {}, 0
        for node in module.graph.nodes:
            needs_host = has_tag(node, torch.Tag.cudagraph_unsafe)
            indices[node] = index + needs_host  # Operators that need the host have odd indices.
            index += 2 * needs_host
        self.module = split_module(module, module, indices.__getitem__, keep_original_order=True)
        self.host_segments = {f"submod_{odd_index}" for odd_index in range(1, index, 2)}
        self.segments: dict[str, Callable[..., Any]] = dict(self.module.named_children())
        for name in self.segments.keys() - self.host_segments if compile_segments else ():
            forward = self.module.get_submodule(name).forward
            self.segments[name] = torch.compile(forward, fullgraph=True, dynamic=False, options=COMPILER_OPTIONS)

    def __call__(self, *inputs: Tensor) -> MetricTensors:
        """Run every segment once, without capturing it."""
        return self._run_segments(inputs, lambda name, segment: segment())

    def capture_graphs(self, inputs: Sequence[Tensor], pool: Any) -> Callable[[], MetricTensors]:
        """Return a function that replays the step on the memory of ``inputs``. Capturing also runs the step.

        Args:
            inputs: The arguments of the traced module.
            pool: The memory pool, from ``torch.cuda.graph_pool_handle``.
        """
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # torch asks for a warm-up on a side stream. It also triggers the compiler, whose hints are not for our users.
        with torch.cuda.stream(stream), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"torch\._inductor")
            self(*inputs)
        torch.cuda.current_stream().wait_stream(stream)
        replays: list[Callable[[], None]] = []

        def capture_segment(name: str, segment: Callable[[], Any]) -> Any:
            if name in self.host_segments:
                outputs = segment()
                replays.append(partial(_copy_outputs, segment, outputs))
                return outputs
            graph = torch.cuda.CUDAGraph()
            # In the default mode, a copy by the thread that writes checkpoints would invalidate the capture.
            with torch.cuda.graph(graph, pool=pool, capture_error_mode="thread_local"):
                outputs = segment()
            graph.replay()
            replays.append(graph.replay)
            return outputs

        metrics = self._run_segments(inputs, capture_segment)

        def replay_step() -> MetricTensors:
            for replay in replays:
                replay()
            return metrics

        return replay_step

    @torch.no_grad()
    def _run_segments(
        self, inputs: Sequence[Tensor], run_segment: Callable[[str, Callable[[], Any]], Any]
    ) -> MetricTensors:
        segments = self.segments

        class SegmentInterpreter(Interpreter):
            def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
                return run_segment(target, partial(segments[target], *args))

        return SegmentInterpreter(self.module).run(*inputs)


def _copy_outputs(segment: Callable[[], Any], destinations: Any) -> None:
    """The next segment's graph reads the memory that the outputs had when it was captured."""
    outputs = segment()
    for destination, output in [(destinations, outputs)] if torch.is_tensor(outputs) else zip(destinations, outputs):
        destination.copy_(output)
