"""A table of forms and meanings, which can gloss, interpret and compose messages."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from emergent.analysis.morphemes.atoms import Atom
from emergent.analysis.morphemes.notation import ESCAPED_WORD, format_atom, format_form, parse_form, tokenize_message
from emergent.base.atomic_io import write_csv
from emergent.base.errors import DataError, UnknownNameError, suggest
from emergent.readers.tables.cells import to_text
from emergent.readers.tables.columns import Columns
from emergent.readers.tables.parser import parse_table
from emergent.readers.tables.vectors import ABSENT
from emergent.readers.text import add_file_context, read_text

BEAM_SIZE = 64
COVERAGE_SCORE, INVERSION_PENALTY = 4.0, 3.0
"""A parse scores the first for each symbol and atom that it explains, and loses the second for each pair of adjacent
morphemes that is not in the dictionary's order. Both are in nats, and are added to the morphemes' log weights."""


class Morpheme(NamedTuple):
    """One entry of a `Dictionary`."""

    form: tuple[str, ...]
    """The names of its symbols."""
    meaning: tuple[Atom, ...]
    """Its atoms: pairs of an attribute's name and a value's name."""
    weight: float
    """The fraction of the messages that use it."""
    position: int | None = None
    """The 1-based position in a message at which the form begins, or None if it may begin at any."""

    def format_meaning(self) -> str:
        """Return the atoms as ``attribute=value``, with spaces between them."""
        return " ".join(map(format_atom, self.meaning))


class Segment(NamedTuple):
    """A part of a parsed message."""

    form: tuple[str, ...]
    """The names of its symbols."""
    morpheme: Morpheme | None
    """Its entry, or None for a symbol that the dictionary does not explain."""


class _State(NamedTuple):
    """The part of a partial parse that constrains its continuation."""

    attributes: frozenset[str]
    positional_atoms: frozenset[Atom]
    last_index: int


class _Parse(NamedTuple):
    score: float
    segments: tuple[Segment, ...]


class Dictionary:
    """The morphemes of a language. `induce_morphemes` returns one.

    Args:
        entries: The morphemes, in the order that they usually have in a message. An entry with a position and an
            empty meaning is padding: the symbol for that position if no morpheme covers it.
        attributes: The names of each attribute's values. If given, `compose_message` rejects all others.

    Attributes:
        entries: The same, as a list.
        morphemes: The entries that have a meaning.
    """

    def __init__(self, entries: Iterable[Morpheme], attributes: Mapping[str, Sequence[str]] | None = None) -> None:
        self.entries = list(entries)
        self.morphemes = [entry for entry in self.entries if entry.meaning]
        self._attributes = attributes
        self._vocabulary = {symbol for entry in self.entries for symbol in entry.form}
        self._padding = {
            position: symbol
            for entry in self.entries
            if not entry.meaning
            for position, symbol in enumerate(entry.form, entry.position or 1)
        }
        self._indices_by_form: dict[tuple[tuple[str, ...], int | None], list[int]] = defaultdict(list)
        self._indices_by_position: dict[int, list[int]] = defaultdict(list)
        self._indices_by_first_atom: dict[Atom, list[int]] = defaultdict(list)
        self._values_by_attribute: dict[str, set[str]] = defaultdict(set)
        self._implied_atoms: dict[Atom, set[Atom]] = {}
        for index, morpheme in enumerate(self.morphemes):
            self._indices_by_form[morpheme.form, morpheme.position].append(index)
            self._indices_by_first_atom[morpheme.meaning[0]].append(index)
            if morpheme.position:
                self._indices_by_position[morpheme.position].append(index)
            for atom in morpheme.meaning:
                self._values_by_attribute[atom[0]].add(atom[1])
                self._implied_atoms.setdefault(atom, set(morpheme.meaning)).intersection_update(morpheme.meaning)
        self._form_lengths = sorted({len(morpheme.form) for morpheme in self.morphemes})

    def parse_message(self, symbols: str | Sequence[str], meaning: Collection[Atom] | None = None) -> list[Segment]:
        """Divide a message into morphemes, by beam search.

        An attribute occurs once, except that morphemes with a position may repeat its value.

        Args:
            symbols: The names of the message's symbols, or its text as in the language's file.
            meaning: The message's atoms, to which the morphemes are then restricted. By default they are unknown.
        """
        symbols = tuple(tokenize_message(symbols, self._vocabulary) if isinstance(symbols, str) else map(str, symbols))
        allowed_atoms = None if meaning is None else set(meaning)
        beams: list[dict[_State, _Parse]] = [{} for _ in range(len(symbols) + 1)]
        beams[0][_State(frozenset(), frozenset(), -1)] = _Parse(0, ())
        for start, beam in enumerate(beams[:-1]):
            parses = sorted(beam.items(), key=lambda item: (-item[1].score, item[0].last_index))[:BEAM_SIZE]
            beam.clear()
            unexplained = Segment(symbols[start : start + 1], None)
            for state, parse in parses:
                _update_beam(beams[start + 1], state, parse.score, parse, unexplained)
            for index in self._match_forms(symbols, start, allowed_atoms):
                self._extend_parses(parses, index, beams[start + len(self.morphemes[index].form)])
        return list(max(beams[-1].values(), key=lambda parse: parse.score).segments)

    def _extend_parses(self, parses: list[tuple[_State, _Parse]], index: int, beam: dict[_State, _Parse]) -> None:
        """Append the morpheme at ``index`` to each of the ``parses`` that admits it, and add the result to ``beam``."""
        morpheme = self.morphemes[index]
        segment, attributes = Segment(morpheme.form, morpheme), frozenset(dict(morpheme.meaning))
        atoms = frozenset(morpheme.meaning if morpheme.position else ())
        gain = COVERAGE_SCORE * (len(morpheme.form) + len(attributes)) + math.log(morpheme.weight)
        for (used_attributes, used_atoms, last_index), parse in parses:
            if len(used_attributes & attributes) == len(used_atoms & atoms):
                state = _State(used_attributes | attributes, used_atoms | atoms, last_index if atoms else index)
                score = parse.score + gain - INVERSION_PENALTY * (state.last_index < last_index)
                _update_beam(beam, state, score, parse, segment)

    def _match_forms(self, symbols: tuple[str, ...], start: int, allowed_atoms: set[Atom] | None) -> list[int]:
        """Return the indices of the morphemes whose form begins at the offset ``start``."""
        forms = (symbols[start : start + length] for length in self._form_lengths if start + length <= len(symbols))
        keys = ((form, position) for form in forms for position in (None, start + 1))
        return [
            index
            for key in keys
            for index in self._indices_by_form.get(key, ())
            if allowed_atoms is None or allowed_atoms.issuperset(self.morphemes[index].meaning)
        ]

    def interpret_message(self, symbols: str | Sequence[str]) -> dict[str, str]:
        """Return the value of each attribute that a message mentions. ``symbols`` is as in `parse_message`."""
        return dict(atom for _, morpheme in self.parse_message(symbols) if morpheme for atom in morpheme.meaning)

    def compose_message(self, meaning: Mapping[str, object]) -> list[str]:
        """Return the symbols that express ``meaning``, a value by attribute, as far as there are morphemes for it.

        Morphemes are chosen greedily, first those that are used most often where they apply. Each form begins at its
        position if it has one, and the others are concatenated in the dictionary's order.

        Raises:
            UnknownNameError: The language has no such attribute or value. Values are compared as text.
        """
        values = {name: value if isinstance(value, str) else to_text(value) for name, value in meaning.items()}
        self._validate_values(values)
        implied_values = dict(atom for item in values.items() for atom in self._implied_atoms.get(item, ()))
        morphemes = [self.morphemes[index] for index in self._select_morphemes(implied_values | values)]
        symbols: dict[int, str] = {}
        for morpheme in morphemes:
            if morpheme.position:
                symbols.update(enumerate(morpheme.form, morpheme.position))
        free_positions = (position for position in count(1) if position not in symbols)
        for morpheme in morphemes:
            if not morpheme.position:
                symbols |= {next(free_positions): symbol for symbol in morpheme.form}
        return [symbol for _, symbol in sorted((self._padding | symbols).items())]

    def _validate_values(self, values: Mapping[str, str]) -> None:
        if self._attributes is None:
            return
        for name, value in values.items():
            if name not in self._attributes:
                raise UnknownNameError(
                    f"meaning has the unknown attribute {name!r}; {suggest(str(name), self._attributes)}", "meaning"
                )
            if value != ABSENT and value not in self._attributes[name]:
                raise UnknownNameError(
                    f"meaning has the unknown value {value!r} for {name!r}; {suggest(value, self._attributes[name])}",
                    "meaning",
                )

    def _select_morphemes(self, values: Mapping[str, str]) -> list[int]:
        """Return the sorted indices of morphemes for ``values``: one per position, and otherwise one per attribute."""
        atoms, selected = set(values.items()), []
        used_slots: set[str | int] = set()
        indices = sorted(index for atom in atoms for index in self._indices_by_first_atom.get(atom, ()))
        applicable = [index for index in indices if atoms.issuperset(self.morphemes[index].meaning)]
        for index in sorted(applicable, key=self._estimate_log_usage_rate, reverse=True):
            morpheme = self.morphemes[index]
            slots: set[str | int] = {morpheme.position} if morpheme.position else set(dict(morpheme.meaning))
            if used_slots.isdisjoint(slots):
                used_slots |= slots
                selected.append(index)
        # An empty position would shift the later forms, so an unseen combination gets the most similar morpheme.
        for position, indices in self._indices_by_position.items():
            is_empty = position not in used_slots and position not in self._padding
            if is_empty and values.keys() >= dict(self.morphemes[indices[0]].meaning).keys():
                selected.append(max(indices, key=lambda index: len(atoms.intersection(self.morphemes[index].meaning))))
        return sorted(selected)

    def _estimate_log_usage_rate(self, index: int) -> float:
        """Return the log fraction of the applicable messages that use a morpheme, if all values are equally likely."""
        morpheme = self.morphemes[index]
        value_counts = [max(len(self._values_by_attribute[attribute]), 2) for attribute, _ in morpheme.meaning]
        return sum(map(math.log, [morpheme.weight, *value_counts]))

    def format_rows(self) -> list[tuple[str, str, float, int | None]]:
        """Return each entry's ``form``, ``meaning``, ``weight`` and ``position``, as `write_csv` writes them."""
        return [
            (format_form(entry.form), entry.format_meaning(), float(f"{entry.weight:.3g}"), entry.position)
            for entry in self.entries
        ]

    def write_csv(self, path: str | Path) -> None:
        """Write a CSV file with the columns ``form``, ``meaning``, ``weight`` and ``position``."""
        write_csv(Path(path), Morpheme._fields, self.format_rows())

    @staticmethod
    def from_csv(path: str | Path, attributes: Mapping[str, Sequence[str]]) -> Dictionary:
        """Read a file in the format of `write_csv`. ``position`` is optional, and ``weight`` defaults to 1.

        Args:
            path: The file.
            attributes: The names of each attribute's values, which the file's atoms must be among.

        Raises:
            UserError: A column is missing, a cell is invalid, an atom does not exist, or ``group`` has several values.
        """
        atoms = [(name, value) for name, values in attributes.items() for value in values]
        atom_by_text = {format_atom(atom): atom for atom in atoms}
        with add_file_context(Path(path)):
            columns = Columns(parse_table(read_text(Path(path)), "form", as_written=True))
            forms, meanings = (columns.cells[columns.find(name)] for name in ("form", "meaning"))
            groups, positions = (
                columns.cells[columns.find(name)] if name in columns else [""] * len(forms)
                for name in ("group", "position")
            )
            if len(set(groups)) > 1:
                raise DataError(
                    f"column 'group' has the values {', '.join(dict.fromkeys(groups)):.200}, but a dictionary "
                    "describes one language; keep only the rows of one group"
                )
            has_weights = "weight" in columns and forms
            weights = columns.frequencies("weight").tolist() if has_weights else [1.0] * len(forms)
            entries = []
            for row_number, (form, meaning, weight, position) in enumerate(zip(forms, meanings, weights, positions), 1):
                if not (form and (meaning or position) and weight):
                    raise DataError(f"row {row_number} needs a form, a meaning and a weight > 0; complete or remove it")
                if position and not (position.isdecimal() and int(position) > 0):
                    raise DataError(f"row {row_number} has position={position!r}; use an integer >= 1 or an empty cell")
                texts = ESCAPED_WORD.findall(meaning)
                if unknown := [text for text in texts if text not in atom_by_text]:
                    raise DataError(
                        f"row {row_number} has the unknown atom '{unknown[0]}'; {suggest(unknown[0], atom_by_text)}"
                    )
                row_atoms = tuple(atom_by_text[text] for text in texts)
                entries.append(Morpheme(parse_form(form), row_atoms, weight, int(position) if position else None))
        return Dictionary(entries, attributes)


def _update_beam(beam: dict[_State, _Parse], state: _State, score: float, prefix: _Parse, segment: Segment) -> None:
    """Store ``prefix`` followed by ``segment`` as the parse of ``state``, if ``score`` is its highest so far."""
    if state not in beam or score > beam[state].score:
        beam[state] = _Parse(score, (*prefix.segments, segment))
