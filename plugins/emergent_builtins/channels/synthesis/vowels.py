"""Maps the phones a, e, i, o and u to fixed knots for the source_filter voice."""

from torch import nn

from emergent import Channel, Signal, UnknownNameError
from emergent_builtins.channels.synthesis.control_tracks import VOWELS, make_spec, make_vowel_knots


class Vowels(Channel):
    """Together, the two stages are a differentiable voice that needs no external program."""

    packable = True
    shareable = True
    takes = "symbols"

    def build(self) -> None:
        """Look up each symbol's knot. Raise `UnknownNameError` if a symbol is not one of the five vowels."""
        names = self.input.labels
        is_numbered = names == tuple(map(str, range(len(names))))
        if is_numbered and len(names) <= len(VOWELS):
            names = tuple(VOWELS)[: len(names)]
        if unknown := set(names) - set(VOWELS):
            raise UnknownNameError(f"unknown vowel '{min(unknown)}'. In speaker.vocabulary, use: {' '.join(VOWELS)}")
        self.targets = nn.Buffer(make_vowel_knots(names), persistent=False)
        self.output = make_spec(self.input.length, self.input.labels)

    def forward(self, signal: Signal) -> Signal:
        """Map one-hot symbols (batch, time, vocabulary) to knots (batch, max_length, 5)."""
        symbols = nn.functional.pad(signal.data, (0, 0, 0, self.input.length - signal.data.shape[1]))
        return Signal(symbols @ self.targets, signal.lengths, signal.notes, spelling=symbols.argmax(-1))
