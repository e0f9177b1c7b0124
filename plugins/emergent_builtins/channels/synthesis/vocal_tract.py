"""The combinations of formants that a vocal tract can produce.

As the mouth opens, F1 rises and the range of F2 narrows, which gives the vowel chart its shape. F3 stays above F2. In
normalized track units this region is convex, so linear interpolation between two knots stays inside it.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from emergent import ConfigError
from emergent_builtins.channels.synthesis.control_tracks import F1_F2, RANGES, normalize_value

OPEN_F2_HZ = (1150.0, 1450.0)
"""The range of F2 at the highest F1. At the lowest F1, F2 has its full range."""
NARROWING_EXPONENT = 3
"""The range of F2 narrows with this power of the normalized F1."""
MIN_F3_TO_F2_RATIO = 1.15

OPEN_F2_MIN, OPEN_F2_MAX = (normalize_value("f2", hertz) for hertz in OPEN_F2_HZ)


def compute_f2_range(f1: Tensor) -> tuple[Tensor, Tensor]:
    """Return the minimum and maximum F2 at ``f1``. All values are normalized."""
    opening = f1**NARROWING_EXPONENT
    return OPEN_F2_MIN * opening, 1 - (1 - OPEN_F2_MAX) * opening


def compute_boundary_knots() -> Tensor:
    """Return normalized knots (points, 5) that trace the boundary of the reachable region of F1 and F2."""
    f1 = torch.linspace(0, 1, 40)
    min_f2, max_f2 = compute_f2_range(f1)
    knots = torch.zeros(2 * len(f1), len(RANGES))
    knots[:, F1_F2] = torch.stack([torch.cat([f1, f1.flip(0)]), torch.cat([min_f2, max_f2.flip(0)])], 1)
    return knots


class VocalTract:
    """Maps articulator positions, each from 0 to 1, to normalized knots.

    Args:
        pinned: Constant values in physical units, by track name.
        is_limited: Restrict the formants to the reachable region. If false, each has its full range.

    Attributes:
        free_articulators: The names of the tracks that can vary.

    Raises:
        ConfigError: The pinned formants are not reachable, or no articulator is free.
    """

    def __init__(self, pinned: Mapping[str, float], is_limited: bool) -> None:
        self.pinned = {name: normalize_value(name, value) for name, value in pinned.items()}
        self.is_limited = is_limited
        self.max_f1 = self.max_f2 = 1.0
        if is_limited:
            self._limit_lower_formants(pinned)
        constant_tracks = {*pinned, "f1"} if self.max_f1 == 0 else set(pinned)
        self.free_articulators = [name for name in RANGES if name not in constant_tracks]
        if not self.free_articulators:
            cause = "all articulators are pinned"
            if "f1" not in pinned:
                cause = f"f2 = {pinned['f2']:g} also fixes f1, and the other articulators are pinned"
            raise ConfigError(f"{cause}, so all messages would be identical. Leave an articulator free.", "pinned")

    def _limit_lower_formants(self, pinned: Mapping[str, float]) -> None:
        """Set ``max_f2`` from a pinned F3, and ``max_f1`` from a pinned F2."""
        if "f3" in pinned:
            self.max_f2 = min(normalize_value("f2", pinned["f3"] / MIN_F3_TO_F2_RATIO), 1.0)
        if "f2" not in pinned:
            return
        f2 = self.pinned["f2"]
        self.max_f1 = min(f2 / OPEN_F2_MIN, (1 - f2) / (1 - OPEN_F2_MAX), 1.0) ** (1 / NARROWING_EXPONENT)
        hint = 'Change one, or set formants = "independent".'
        if f2 > self.max_f2:
            raise ConfigError(
                f"f3 must be >= {MIN_F3_TO_F2_RATIO} * f2, got f3 = {pinned['f3']:g} and f2 = {pinned['f2']:g}. {hint}",
                "pinned",
            )
        if self.pinned.get("f1", 0) > self.max_f1:
            raise ConfigError(
                f"f1 = {pinned['f1']:g} is too high for a vocal tract with f2 = {pinned['f2']:g}. {hint}", "pinned"
            )

    def to_knots(self, positions: Tensor) -> Tensor:
        """Map ``positions`` (..., 5) to knots of the same shape. The positions of pinned articulators are ignored."""
        pitch, loudness, f1, f2, f3 = positions.unbind(-1)
        f1 = self._apply_pin("f1", f1 * self.max_f1)
        if self.is_limited:
            min_f2, max_f2 = compute_f2_range(f1)
            f2 = torch.lerp(min_f2, max_f2.clamp(max=self.max_f2), f2)
        f2 = self._apply_pin("f2", f2)
        if self.is_limited:
            min_f3 = _compute_min_f3(f2)
            f3 = min_f3 + (1 - min_f3) * f3
        pitch, loudness = self._apply_pin("pitch", pitch), self._apply_pin("loudness", loudness)
        return torch.stack([pitch, loudness, f1, f2, self._apply_pin("f3", f3)], -1)

    def _apply_pin(self, name: str, values: Tensor) -> Tensor:
        return torch.full_like(values, self.pinned[name]) if name in self.pinned else values


def _compute_min_f3(f2: Tensor) -> Tensor:
    at_min_f2, at_max_f2 = (normalize_value("f3", MIN_F3_TO_F2_RATIO * hertz) for hertz in RANGES["f2"])
    return (at_min_f2 + (at_max_f2 - at_min_f2) * f2).relu()
