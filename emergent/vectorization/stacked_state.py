"""Stacks the tensors of a pack's runs, and maps the first run's code over them with vmap.

Each run keeps its modules, whose tensors become slices of the stacks. Checkpoints and hooks therefore see an
ordinary run.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from emergent.base.per_run import get_per_run_fields
from emergent.builders.plan import Stage
from emergent.evaluation.accuracy import MetricTensors
from emergent.optim.adam import Adam
from emergent.runtime.torch_state import require_fixed_shapes
from emergent.vectorization.compatibility import list_modules
from emergent.vectorization.layers import find_batched_forward
from emergent.vectorization.rnn import find_rnn_forward

RunFunction = Callable[[Any], MetricTensors]
"""Takes one run's random key, and returns that run's tensors by name."""


class StackedState:
    """The parameters, buffers and per-run settings of compatible stages, stacked along a leading run dimension.

    Call `close` when done.

    Args:
        stages: The same stage of each run.
        exact: Whether convolutions and batch normalisation must keep torch's kernels, and so their rounding.
        compiles: Whether the step will be compiled.
    """

    def __init__(self, stages: Sequence[Stage], exact: bool = False, compiles: bool = False) -> None:
        self.device = stages[0].scene.game.device
        self.stacks: dict[int, Tensor] = {}
        """Each stack, by the id of the first run's tensor."""
        self.setting_stacks: dict[tuple[int, str], Tensor] = {}
        """The settings that differ, shape (runs,) or (runs, knots), by the id of the first run's config and a name."""
        self._tensor_slots: list[tuple[dict[str, Any], str, Tensor]] = []
        """The dict and key under which the first run holds a tensor, and its stack."""
        self._setting_slots: list[tuple[dict[str, Any], str, Tensor]] = []
        self._original_data: list[tuple[Tensor, Tensor]] = []
        """Every tensor that became a slice, with the memory that it had."""
        modules_by_run = [list_modules(stage) for stage in stages]
        for modules in zip(*modules_by_run):
            if modules[0] is not modules[-1] or len(stages) == 1:  # A shareable game is one object for all runs.
                self._stack_tensors(modules)
                self._stack_settings(modules)
        self._replacement_forwards = [
            (module, forward)
            for module in modules_by_run[0]
            if (forward := find_rnn_forward(module, not compiles) or (None if exact else find_batched_forward(module)))
        ]
        for stage in stages[1:]:
            for scene, first_scene in zip(stage.scenes(), stages[0].scenes()):
                scene.memo = first_scene.memo

    def _stack_tensors(self, modules: Sequence[nn.Module]) -> None:
        """Stack the module's state, and any other tensor attribute whose values differ between the runs."""
        first = modules[0]
        attributes = [name for name, value in vars(first).items() if isinstance(value, Tensor)]
        containers = {"_parameters": list(first._parameters), "_buffers": list(first._buffers), "__dict__": attributes}
        for container, names in containers.items():
            for name in names:
                tensors = [getattr(module, container).get(name) for module in modules]
                if any(tensor is None for tensor in tensors):  # Absent, or a cache that only the first run has filled.
                    continue
                is_state = container != "__dict__" and name not in first._non_persistent_buffers_set
                if is_state or _has_different_values(tensors):
                    stack = self._create_stack(tensors, isinstance(first, Adam) and name.startswith("steps"))
                    if not isinstance(first, Adam):  # Only the parameter update reads Adam's state.
                        self._tensor_slots.append((getattr(first, container), name, stack))

    def _create_stack(self, tensors: list[Tensor], is_step_count: bool) -> Tensor:
        if id(tensors[0]) not in self.stacks:
            stack = torch.stack([tensor.detach() for tensor in tensors]).contiguous()
            if is_step_count:  # All runs share one count. A run that needs no training has not counted.
                stack = stack.max()
            for index, tensor in enumerate(tensors):
                self._original_data.append((tensor, tensor.data))
                tensor.data = stack if is_step_count else stack[index]
            self.stacks[id(tensors[0])] = stack.detach().requires_grad_(tensors[0].requires_grad)
        return self.stacks[id(tensors[0])]

    def _stack_settings(self, modules: Sequence[nn.Module]) -> None:
        if not isinstance(config := getattr(modules[0], "config", None), BaseModel):
            return
        for name in get_per_run_fields(config):
            values = [getattr(module.config, name) for module in modules]
            if any(value != values[0] for value in values):
                stack = torch.tensor(values, dtype=torch.float64, device=self.device)
                self.setting_stacks[id(config), name] = stack
                self._setting_slots.append((vars(config), name, stack))

    def map[T](self, function: Callable[..., T], keys: Tensor, *inputs: Any) -> T:
        """Call ``function`` once under vmap, as if with each run's key, tensors and settings.

        Args:
            function: It must keep to fixed shapes.
            keys: Shape (runs,).
            *inputs: Further arguments of ``function``, whose tensors have a leading run dimension.

        Returns:
            Each result, with a leading run dimension.
        """

        def call_for_run(key: Tensor, tensors: list[Tensor], settings: list[Tensor], *run_inputs: Any) -> T:
            with self._substitute_values(tensors, settings):
                return function(key, *run_inputs)

        tensor_stacks = [stack for _, _, stack in self._tensor_slots]
        setting_stacks = [stack for _, _, stack in self._setting_slots]
        with require_fixed_shapes(), self._replace_forwards(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")  # torch then loops, to the same result.
            return torch.func.vmap(call_for_run)(keys, tensor_stacks, setting_stacks, *inputs)

    def map_batched(self, function: RunFunction, keys: Sequence[int]) -> MetricTensors:
        """Call `map` with keys from the host. This is a `MapRuns`."""
        return self.map(function, self.upload_keys(keys))

    def upload_keys(self, keys: Sequence[Any]) -> Tensor:
        """Return the keys as a tensor on the device. The copy does not wait for the steps that a GPU has queued."""
        return torch.tensor(keys, pin_memory=self.device.type == "cuda").to(self.device, non_blocking=True)

    def map_sequentially(self, function: RunFunction, keys: Sequence[int]) -> MetricTensors:
        """Call ``function`` once per run, bitwise as for an unbatched run. The runs may differ only in their seeds."""
        results = []
        for index, key in enumerate(keys):
            with self._substitute_values([stack.detach()[index] for _, _, stack in self._tensor_slots], []):
                results.append(function(key))
        return {name: torch.stack([result[name] for result in results]) for name in results[0]}

    @contextmanager
    def _substitute_values(self, tensors: list[Tensor], settings: list[Tensor]) -> Iterator[None]:
        """Put these values into the first run's modules and configs. A schedule becomes a list of scalars."""
        slots = [(container, name) for container, name, _ in (*self._tensor_slots, *self._setting_slots)]
        values = [*tensors, *(list(setting.unbind()) if setting.dim() else setting for setting in settings)]
        originals = [container[name] for container, name in slots]
        for (container, name), value in zip(slots, values):
            container[name] = value
        try:
            yield
            for (container, name), tensor in zip(slots, tensors):
                if container[name] is not tensor:  # It was reassigned, as by self.mean = 0.9 * self.mean + ...
                    tensor.copy_(container[name].detach())
        finally:
            for (container, name), original in zip(slots, originals):
                container[name] = original

    @contextmanager
    def _replace_forwards(self) -> Iterator[None]:
        for module, forward in self._replacement_forwards:
            module.forward = forward
        try:
            yield
        finally:
            for module, _ in self._replacement_forwards:
                del module.forward

    def close(self) -> None:
        """Copy each run's slices back to the memory that its tensors had."""
        for tensor, original in self._original_data:
            tensor.data = original.copy_(tensor.data)
        self.stacks, self._tensor_slots, self._original_data = {}, [], []


def _has_different_values(tensors: list[Tensor]) -> bool:
    """False also for tensors of different shapes or devices: caches that only the first run's dry run has filled."""
    first = tensors[0]
    if all(tensor is first for tensor in tensors) or len({(tensor.shape, tensor.device) for tensor in tensors}) > 1:
        return False
    return bool((torch.stack(tensors) != first).any())
