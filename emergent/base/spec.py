"""Describes a component's input or output, so that layers can be sized and connections validated before training."""

import sys
from itertools import accumulate

from pydantic import Field

from emergent.base.config import Config


class Spec(Config):
    """The kind and shape of the data that passes between two components. A plugin may define a new kind."""

    kind: str
    """attributes, graphs, vectors, symbols, waveform or frames. For answers: attributes, choice, numbers or actions."""
    size: int = 0
    """The size of the last axis: the vocabulary size, the bands per frame, or the features per node."""
    length: int = 0
    """The size of the time axis, in symbols, samples or frames."""
    rate: float = 0.0
    """For audio: samples or frames per second."""
    labels: tuple[str, ...] = ()
    """The names of the symbols, actions or numbers."""
    values: tuple[int, ...] = ()
    """For meanings: the number of values of each attribute."""
    fixed_length: bool = False
    """For symbols: whether every message has exactly ``length`` symbols."""
    spectral: bool = True
    """For frames: whether adjacent features are adjacent frequencies. False for a pretrained speech encoder."""
    centre: tuple[float, ...] = ()
    """For numbers with units, such as degrees: the mean of each, in those units."""
    spread: tuple[float, ...] = ()
    """With ``centre``: the standard deviation of each number. Errors are divided by it."""
    extra: dict[str, int] = Field(default_factory=dict)
    """Additional sizes that the kind needs, by name."""

    @property
    def capacity(self) -> int:
        """The number of distinct messages, or `sys.maxsize` if messages are continuous."""
        if self.kind != "symbols":
            return sys.maxsize
        min_length = self.length if self.fixed_length else 0
        return sum(self.size**length for length in range(min_length, self.length + 1))

    @property
    def offsets(self) -> list[int]:
        """For meanings: the index of each attribute's first value in the concatenation of all attributes' values."""
        return list(accumulate(self.values[:-1], initial=0))

    def fits(self, other: Spec) -> bool:
        """Return whether a listener built for this spec accepts ``other``: ``kind``, ``size`` and ``rate`` match."""
        return (self.kind, self.size, self.rate) == (other.kind, other.size, other.rate)

    def __str__(self) -> str:
        shape = " × ".join(str(size) for size in self.values or (self.length, self.size) if size)
        if self.values and self.size:
            shape += f", {self.size} features"
        return f"{self.kind} ({shape})" if shape else self.kind
