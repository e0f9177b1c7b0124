"""Compact records of the tensors that components return, and their comparison across hardware."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from emergent.base.config import AnyDict
from emergent.interfaces.records.decisions import Choose
from emergent.interfaces.records.observation import Observation
from emergent.interfaces.records.signal import Signal

COMPONENT_TOLERANCE = 1e-3
"""The tolerance, relative to an output's largest row norm. Across hardware, float32 kernels differ by about 1e-6."""
SCENE_TOLERANCE = 1e-2
"""The same for a scene. Rounding errors accumulate along a channel, to 2e-4 with a learned articulator."""
ABSOLUTE_TOLERANCE = 1e-4
MIN_ROWS_FOR_OUTLIER = 16
"""Of this many rows or more, one may differ: an argmax inside a component, such as a recogniser, can flip."""
ARGMAX = "argmax"
HASH_MODULUS = 2**23 - 15
"""A prime that float32 represents exactly."""


class Trace:
    """The outputs of components in call order, each reduced to three floats per row. Adding never synchronizes."""

    def __init__(self) -> None:
        self._labels: list[tuple[str, str, int]] = []
        self._sketches: list[Tensor] = []

    def add(self, component: str, output_name: str, value: object) -> None:
        """Record a tensor, a `Signal` or an `Observation`. A value of another type is ignored."""
        if isinstance(value, Signal):
            self.add(component, output_name, value.data)
            self.add(component, f"{output_name} lengths", value.lengths)
        elif isinstance(value, Observation):
            for tensor in (value.meanings, value.index, value.data):
                self.add(component, output_name, tensor)
        elif isinstance(value, Tensor) and value.numel():
            self._sketches.append(_sketch_rows(value))
            self._labels.append((component, output_name, len(self._sketches[-1])))

    def add_logits(self, component: str, logits: Tensor) -> None:
        """Record logits (batch, ..., options) and their argmax, by which a flipped tie is recognised."""
        self.add(component, "scores", logits)
        self.add(component, ARGMAX, logits.argmax(-1))

    def wrap_choose(self, component: str, choose: Choose) -> Choose:
        """Return a `Choose` that records its logits, and then calls ``choose``."""

        def record_and_choose(logits: Tensor, state: Tensor, **scale: Tensor) -> Tensor:
            if not scale:  # A continuous message has no argmax, and is recorded as the speaker's output.
                self.add_logits(component, logits)
            return choose(logits, state, **scale)

        return record_and_choose

    def to_dict(self) -> AnyDict:
        """Return the trace as plain data and one tensor, for a checkpoint."""
        return {"labels": self._labels, "sketches": torch.cat(self._sketches) if self._sketches else torch.zeros(0, 3)}


def find_mismatch(
    expected: AnyDict, actual: AnyDict, relative_tolerance: float = COMPONENT_TOLERANCE
) -> tuple[str, str] | None:
    """Return the component and the output at which two traces first differ by more than rounding can explain.

    The comparison ends without a mismatch at a discrete choice that rounding flipped, since all later outputs depend
    on it. Such a choice is an argmax that differs although its logits match, or a single differing row.

    Args:
        expected: The stored result of `Trace.to_dict`.
        actual: The trace of the replay.
        relative_tolerance: The allowed difference, as a fraction of the largest row norm of each output.
    """
    stored, replayed = (
        zip(trace["labels"], trace["sketches"].cpu().split([label[2] for label in trace["labels"]]))
        for trace in (expected, actual)
    )
    for (label, old), (new_label, new) in zip(stored, replayed):
        component, output_name, row_count = label
        if tuple(label) != tuple(new_label):
            return component, output_name
        tolerance = relative_tolerance * old[:, 0].max() + ABSOLUTE_TOLERANCE
        if differing_count := int(((old - new).abs() > tolerance).any(1).sum()):
            is_flip = output_name == ARGMAX or (differing_count == 1 and row_count >= MIN_ROWS_FOR_OUTLIER)
            return None if is_flip else (component, output_name)
    shorter, longer = sorted((expected["labels"], actual["labels"]), key=len)
    return tuple(longer[len(shorter)][:2]) if len(longer) > len(shorter) else None


def _sketch_rows(tensor: Tensor) -> Tensor:
    """Return (rows, 3): each row's norm and two random projections. For integers: zero and two exact hashes."""
    tensor = tensor.detach().to_dense()
    rows = torch.atleast_1d(torch.view_as_real(tensor) if tensor.is_complex() else tensor)
    rows = rows.reshape(len(rows), -1)
    projection, multipliers = _get_projections(rows.shape[1], rows.device)
    if not rows.is_floating_point():
        return ((rows.long()[..., None] * multipliers).sum(1) % HASH_MODULUS).float()
    rows = rows.float().nan_to_num().asinh()  # Otherwise a masked logit of -1e9 would hide all others.
    return torch.cat([rows.norm(dim=1, keepdim=True), rows @ projection], 1)


@lru_cache(maxsize=64)
def _get_projections(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return fixed floats (size, 2) and integers (size, 3). NumPy guarantees that `RandomState` never changes."""
    generator = np.random.RandomState(0)
    projection = torch.from_numpy(generator.standard_normal((size, 2))).float()
    multipliers = torch.from_numpy(generator.randint(1, HASH_MODULUS, (size, 3), dtype=np.int64) * [0, 1, 1])
    return projection.to(device), multipliers.to(device)


@contextmanager
def intercept_method(owner: object, name: str, interceptor: Callable[..., Any]) -> Iterator[None]:
    """Within the context, ``owner.name(*args)`` calls ``interceptor(original_method, *args)``."""
    attributes = vars(owner)
    previous = attributes.get(name)
    attributes[name] = partial(interceptor, getattr(owner, name))
    try:
        yield
    finally:
        del attributes[name]
        if previous is not None:
            attributes[name] = previous
