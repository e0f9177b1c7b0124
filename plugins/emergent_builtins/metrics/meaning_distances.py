"""The settings that select a distance between meanings, and the construction of that distance for a language."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from emergent import Config, ConfigError, Language, Undefined, UnknownNameError, UnusedKeyError, suggest
from emergent_builtins.metrics.attributes import Attribute
from emergent_builtins.metrics.distances import (
    AttributeDistances,
    Difference,
    Distances,
    VectorDistances,
    compute_absolute_difference,
    compute_circular_difference,
)
from emergent_builtins.metrics.preconditions import NO_MEANINGS

AttributeDistance = Literal["hamming", "absolute", "circular"]
MeaningDistance = Literal["auto", "euclidean", "cosine", AttributeDistance]
DEFAULT_PERIOD = 360.0
"""A full circle in degrees."""


class MeaningDistanceConfig(Config):
    """The settings of a metric that uses distances between meanings."""

    meaning_distance: MeaningDistance | dict[str, AttributeDistance] = "auto"
    """The distance between meanings. auto is euclidean for vectors, images and non-integer numbers, and hamming
    otherwise. A mapping selects hamming, absolute or circular per attribute, and the distances are summed."""
    weights: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """A factor per attribute, on its distance or, for euclidean and cosine, on its values. 0 excludes the attribute."""
    period: PositiveFloat | dict[str, PositiveFloat] = DEFAULT_PERIOD
    """The period of the circular distance, in the attribute's unit: one for all attributes, or one per attribute.
    Opposite values have a distance of 1."""
    order: dict[str, list[str]] = Field(default_factory=dict)
    """The values of an attribute in order, such as low, medium, high. Each value is then replaced by its index."""
    ranks: bool = False
    """Replace numbers by their ranks, and names by their indices if their order can be inferred. Numbers with a
    circular distance are unchanged."""

    @field_validator("order", mode="before")
    @classmethod
    def _normalize_order(cls, setting: Any) -> Any:
        """Accept each order as a list of names or numbers, or as one comma-separated string."""
        if not isinstance(setting, dict):
            return setting
        orders = {}
        for name, order in setting.items():
            values = order.split(",") if isinstance(order, str) else order
            orders[name] = [str(value).strip() for value in values] if isinstance(values, list | tuple) else values
        return orders

    @field_validator("meaning_distance", mode="before")
    @classmethod
    def _validate_attribute_distances(cls, setting: Any) -> Any:
        if isinstance(setting, dict):
            allowed = get_args(AttributeDistance)
            for name, kind in setting.items():
                if kind not in allowed:
                    raise ValueError(f"the distance of '{name}' must be one of {', '.join(allowed)}, got {kind!r}")
        return setting

    def find_ignored_settings(self) -> dict[str, str]:
        """Return the settings that have no effect with this ``meaning_distance``, each with the reason."""
        distance = self.meaning_distance
        kinds = set(distance.values()) if isinstance(distance, dict) else {distance}
        reasons = {}
        if "circular" not in kinds:
            reasons["period"] = "no meaning_distance is circular"
        if kinds <= {"auto", "hamming"}:
            reasons |= dict.fromkeys(["ranks", "order"], "it requires a numeric meaning_distance, such as absolute")
        return reasons


def build_meaning_distances(language: Language, config: MeaningDistanceConfig) -> Distances | Undefined:
    """Return the distances between the meanings of ``language``, or `Undefined` if its values do not support them.

    Raises:
        ConfigError: A setting names an unknown attribute, or conflicts with the distance.
    """
    requested = config.meaning_distance
    if language.features is not None and requested in ("auto", "euclidean", "cosine"):
        for key in ("weights", "ranks", "order"):
            if value := getattr(config, key):
                raise UnusedKeyError(
                    f"{key}={value} applies only to attributes, but these meanings are feature vectors; remove it", key
                )
        return _build_vector_distances(language.features, requested == "cosine")
    if language.meanings is None:
        return NO_MEANINGS
    attributes = Attribute.list_from_language(language)
    for key in ("meaning_distance", "weights", "period", "order"):
        if isinstance(setting := getattr(config, key), dict):
            _validate_attribute_names(key, setting, [attribute.name for attribute in attributes])
    attributes = [attribute for attribute in attributes if config.weights.get(attribute.name) != 0]
    if not attributes:
        raise ConfigError(f"weights={config.weights} excludes every attribute; make one weight positive", "weights")

    distance = _infer_distance(attributes) if requested == "auto" else requested
    if isinstance(distance, Undefined):
        return distance
    columns, differences = [], []
    for attribute in attributes:
        kind = distance.get(attribute.name, "hamming") if isinstance(distance, dict) else distance
        encoding = _encode_attribute(attribute, kind, config)
        if isinstance(encoding, Undefined):
            return encoding
        column, difference = encoding
        columns.append(column)
        differences.append(difference)
    weights = [config.weights.get(attribute.name, 1) for attribute in attributes]
    if distance in ("euclidean", "cosine"):
        vectors = np.column_stack([column * weight for column, weight in zip(columns, weights)])
        return _build_vector_distances(vectors, distance == "cosine")
    return AttributeDistances(columns, differences, weights)


def _infer_distance(attributes: Sequence[Attribute]) -> str | Undefined:
    """Resolve "auto". Continuous values almost always differ, so their Hamming distance is uninformative."""
    continuous = {attribute.name for attribute in attributes if attribute.is_continuous()}
    if not continuous:
        return "hamming"
    for attribute in attributes:
        if attribute.name not in continuous and (len(attribute.values) > 2 or attribute.parse_numbers() is None):
            return Undefined(
                f"'{min(continuous)}' is continuous, but '{attribute.name}' is not; set a meaning_distance per "
                f'attribute, as in meaning_distance.{min(continuous)} = "absolute", or one for all attributes'
            )
    return "euclidean"


def _encode_attribute(
    attribute: Attribute, kind: str, config: MeaningDistanceConfig
) -> tuple[np.ndarray, Difference] | Undefined:
    """Return each row's value, encoded for the distance ``kind``, and the function that compares two such values."""
    name, order = attribute.name, config.order.get(attribute.name)
    if isinstance(config.period, dict) and name in config.period and kind != "circular":
        raise UnusedKeyError(
            f"period.{name}={config.period[name]:g} has no effect, since the meaning_distance of '{name}' is {kind}; "
            "remove it, or make that distance circular",
            "period",
        )
    if kind == "hamming":
        if order and isinstance(config.meaning_distance, dict):
            raise UnusedKeyError(
                f"order.{name} has no effect, since the meaning_distance of '{name}' is hamming; "
                "remove it, or make that distance absolute or circular",
                "order",
            )
        return attribute.indices.astype(np.min_scalar_type(attribute.indices.max())), np.not_equal
    if attribute.scale == "one-hot" and kind in ("euclidean", "cosine") and not (order or config.ranks):
        return attribute.to_one_hot(), compute_absolute_difference

    period = config.period.get(name, DEFAULT_PERIOD) if isinstance(config.period, dict) else config.period
    if not order and (numbers := attribute.parse_numbers()) is not None:
        if kind == "circular":
            return numbers[attribute.indices], partial(compute_circular_difference, period)
        if config.ranks:
            numbers = np.unique(numbers, return_inverse=True)[1].astype(np.float64)
        return numbers[attribute.indices], compute_absolute_difference

    if not (order or config.ranks or attribute.scale == "ordered"):
        return attribute.explain_non_numeric()
    ordered_values = order or attribute.infer_order(is_circular=kind == "circular")
    if isinstance(ordered_values, Undefined):
        return ordered_values
    ranks = attribute.rank_values(ordered_values)[attribute.indices]
    if kind != "circular":
        return ranks, compute_absolute_difference
    if period not in (DEFAULT_PERIOD, len(ordered_values)):
        raise ConfigError(
            f"the period of '{name}' must be its number of values, {len(ordered_values)}, got {period:g}; "
            f"list the complete cycle in order.{name}, and set a period only for numeric attributes",
            "period",
        )
    return ranks, partial(compute_circular_difference, len(ordered_values))


def _validate_attribute_names(key: str, names: Iterable[str], known_names: list[str]) -> None:
    for name in names:
        if name not in known_names:
            raise UnknownNameError(f"{key} names the unknown attribute '{name}'; {suggest(name, known_names)}", key)


def _build_vector_distances(vectors: np.ndarray, cosine: bool) -> Distances | Undefined:
    if not np.isfinite(vectors).all():
        return Undefined("a meaning has a feature that is NaN or infinite")
    if cosine and not vectors.any(1).all():
        return Undefined("a meaning is the zero vector, which has no cosine distance")
    return VectorDistances(vectors, cosine)
