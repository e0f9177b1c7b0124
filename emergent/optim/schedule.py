"""Piecewise linear schedules for settings that change during a stage."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat
from torch import Tensor

Schedule = NonNegativeFloat | Annotated[list[NonNegativeFloat], Field(min_length=1)]
"""A constant, or a list of values that are evenly spaced over the stage and linearly interpolated."""


def scheduled(schedule: float | list[float], progress: float | Tensor) -> Any:
    """Return the value of a `Schedule`.

    Args:
        schedule: A constant, or the values to interpolate.
        progress: The completed fraction of the stage, from 0 to 1.

    Returns:
        A float. In a pack it may be a 0-dimensional tensor.
    """
    if not isinstance(schedule, list):
        return schedule
    position: Any = progress * (len(schedule) - 1)
    value: Any = 0.0
    for index, knot in enumerate(schedule):  # A sum of hat functions, since a pack cannot index by `position`.
        weight = 1 - abs(position - index)
        value = value + knot * (weight.clamp(min=0) if isinstance(weight, Tensor) else max(weight, 0))
    return value


def is_zero(schedule: float | list[float]) -> bool:
    """Return whether ``schedule`` is the constant 0, so that a loss term with this coefficient can be skipped.

    Unlike ``schedule == 0``, this is a valid branch condition in a pack, where the value may be a tensor.
    """
    return isinstance(schedule, int | float) and schedule == 0
