"""Splits the text of messages into tokens: at spaces, at a separator, or into characters."""

import re
from collections.abc import Sequence
from typing import Any

import regex

from emergent.base.errors import ConfigError, DataError
from emergent.interfaces.records.language import TURN_SEPARATOR
from emergent.readers.numbers import is_number
from emergent.readers.tables.cells import parse_printed_list, to_text

Symbols = str | None
"""How text is tokenized: "spaces", "characters", or a separator such as "-". ``None`` infers it from the text."""
Message = Sequence[Any]
"""The tokens of one message, before they are mapped to symbol indices."""

EMOJI = r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|.\ufe0f)\X"
CHARACTER = regex.compile(rf"{EMOJI}|.[\u0300-\u036f]*", regex.DOTALL)
"""A complete emoji, or a letter with its combining accents. A vowel sign, as in Thai, is a separate character."""
TURN_BOUNDARY = re.compile(rf"(?:^|\s+|(?<=\s)){re.escape(TURN_SEPARATOR)}(?:\s+|$)")
DELIMITED_NUMBERS = re.compile(r"\d+([-_;:/+])\d+(\1\d+)*")


def tokenize_messages(cells: Sequence[Any], symbols: Symbols, as_written: bool) -> tuple[list[Message], bool]:
    """Return the tokens of each cell, and whether any text cell has a turn separator.

    A cell that is already a list is returned unchanged. See `read_messages` for the arguments.

    Raises:
        DataError: ``symbols`` is ``None``, and the tokenization is ambiguous.
        ConfigError: ``symbols`` is invalid.
    """
    cells = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]
    if symbols in (None, "spaces") or (as_written and symbols == "characters"):
        return _tokenize_lists_and_words(cells, symbols)
    return _tokenize_literally(cells, str(symbols))


def _tokenize_literally(cells: Sequence[Any], symbols: str) -> tuple[list[Message], bool]:
    """Split text into characters or at the separator ``symbols``. Brackets and spaces have no special meaning."""
    if symbols != "characters" and (len(symbols) != 1 or symbols.isalnum()):
        raise ConfigError(
            f"symbols must be 'spaces', 'characters' or a one-character separator such as '-', got {symbols!r}",
            "symbols",
        )
    messages: list[Message] = []
    has_turns = False
    for cell in cells:
        if isinstance(cell, list | tuple):
            messages.append(cell)
            continue
        text = to_text(cell)
        turns = TURN_BOUNDARY.split(text) if TURN_SEPARATOR in text and symbols != TURN_SEPARATOR else [text]
        has_turns = has_turns or len(turns) > 1
        tokens: list[str] = []
        for turn in turns:
            if turn:
                tokens += _split_characters(turn) if symbols == "characters" else map(str.strip, turn.split(symbols))
            tokens.append(TURN_SEPARATOR)
        messages.append(tokens[:-1])
    return messages, has_turns


def _split_characters(text: str) -> list[str]:
    return list(text) if text.isascii() else CHARACTER.findall(text)


def _tokenize_lists_and_words(cells: Sequence[Any], symbols: Symbols) -> tuple[list[Message], bool]:
    """Parse printed lists, and split all other text at spaces or into characters.

    One tokenization applies to all cells, so that 12 is never one symbol in one row and two in another.
    """
    messages: list[Message] = []
    plain_text_rows, has_turns = [], False
    for row, cell in enumerate(cells):
        if isinstance(cell, list | tuple):
            messages.append(cell)
            continue
        text = to_text(cell)
        tokens = parse_printed_list(text)
        if tokens is None:
            tokens = text.split()
            if "," in text and "," not in tokens:  # A comma between spaces is a symbol, not a separator.
                tokens = text.replace(",", " ").split()
            plain_text_rows.append(row)
        has_turns = has_turns or (TURN_SEPARATOR in text and TURN_SEPARATOR in tokens)
        messages.append(tokens)
    if (symbols or _infer_tokenization([messages[row] for row in plain_text_rows])) == "characters":
        for row in plain_text_rows:
            messages[row] = _split_characters("".join(messages[row]))
    return messages, has_turns


def _infer_tokenization(messages: Sequence[Message]) -> Symbols:
    """Return "spaces" or "characters" for ``messages`` that have been split at spaces."""
    multi_word_messages = [message for message in messages if len(message) > 1]
    single_words = dict.fromkeys(message[0] for message in messages if len(message) == 1 and len(message[0]) > 1)
    if multi_word_messages:
        ambiguous = _find_unsegmented_words(list(single_words), multi_word_messages)
    else:
        ambiguous = [word for word in single_words if re.search(r"[\d<_]", word)]
    if not ambiguous:
        return "spaces" if multi_word_messages else "characters"
    if match := DELIMITED_NUMBERS.fullmatch(ambiguous[0]):
        raise DataError(
            f"the message '{ambiguous[0]}' seems to use {match[1]} as a separator; "
            f"pass --symbols '{match[1]}', or else --symbols spaces or --symbols characters"
        )
    raise DataError(
        f"the message '{ambiguous[0]}' could be one symbol, or one symbol per character; "
        "pass --symbols spaces or --symbols characters"
    )


def _find_unsegmented_words(single_words: list[str], multi_word_messages: Sequence[Message]) -> list[str]:
    """Return the ``single_words`` that no multi-word message uses, if they are at least as many as those messages.

    The language may then consist of strings of characters, a few of which contain a space.
    """
    words = [word for word in single_words if not is_number(word)]
    if words:
        known_tokens = set().union(*multi_word_messages)
        words = [word for word in words if word not in known_tokens]
    if words and len(words) < len(set(map(tuple, multi_word_messages))):
        return []
    return words
