"""The annotation for config fields whose values may differ between the runs of a pack."""

from typing import Any

from pydantic import BaseModel


class PerRun:
    """Marks a float or `Schedule` field that may differ within a pack, as in ``Annotated[float, emergent.PerRun]``.

    In a pack, ``self.config`` then holds a 0-dimensional tensor in place of each float, so read the field in every step
    and not in `build`. Runs in which the field is 0 form a separate pack, so `is_zero` may disable a term.
    """


def get_per_run_fields(config: BaseModel) -> list[str]:
    """Return the names of the fields of ``config`` that are annotated with `PerRun`."""
    return [name for name, field in type(config).model_fields.items() if PerRun in field.metadata]


def mask_per_run_values(config: BaseModel) -> dict[str, Any]:
    """Return the fields of ``config`` with each nonzero `PerRun` value replaced by a description of its shape.

    Two configs can share a pack if these dicts are equal.
    """
    values = dict(config)
    for name in get_per_run_fields(config):
        value = values[name]
        items = value if isinstance(value, list) else [value]
        if all(isinstance(item, float) for item in items) and any(items):
            values[name] = f"{len(items)} floats" if isinstance(value, list) else "float"
    return values
