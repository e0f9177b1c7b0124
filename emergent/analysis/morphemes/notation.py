"""The text of forms, meanings and messages. In a form or a meaning, a backslash escapes the next character."""

import re
from collections.abc import Collection, Iterable

from emergent.analysis.morphemes.atoms import Atom
from emergent.interfaces.records.language import TURN_SEPARATOR
from emergent.readers.languages.messages import get_symbol_name
from emergent.readers.languages.tokenization import CHARACTER, tokenize_messages

ESCAPED_WORD = re.compile(r"(?:\\.|\S)+", re.DOTALL)


def format_form(form: Iterable[str]) -> str:
    """Return the escaped symbols of ``form``, separated by spaces."""
    return " ".join(map(_escape_text, form))


def parse_form(text: str) -> tuple[str, ...]:
    """Invert `format_form`."""
    return tuple(re.sub(r"\\(.)", r"\1", word, flags=re.DOTALL) for word in ESCAPED_WORD.findall(text))


def format_atom(atom: Atom) -> str:
    """Return ``attribute=value``, escaped so that different atoms have different texts."""
    attribute, value = map(_escape_text, atom)
    return attribute.replace("=", r"\=") + "=" + value


def _escape_text(text: str) -> str:
    return re.sub(r"[\s\\]", r"\\\g<0>", text)


def tokenize_message(text: str, vocabulary: Collection[str]) -> list[str]:
    """Split ``text`` as the readers do, with the tokenization that has the highest fraction in ``vocabulary``."""
    tokenizations = ["spaces", *dict.fromkeys(re.findall(r"[^\w\s]|_", text))]
    if all(CHARACTER.fullmatch(symbol) for symbol in vocabulary):
        tokenizations.append("characters")
    candidates = []
    for tokenization in tokenizations:
        [tokens], has_turns = tokenize_messages([text], tokenization, as_written=False)
        candidates.append([get_symbol_name(token) for token in tokens if not (has_turns and token == TURN_SEPARATOR)])
    return max(candidates, key=lambda symbols: sum(symbol in vocabulary for symbol in symbols) / (len(symbols) or 1))
