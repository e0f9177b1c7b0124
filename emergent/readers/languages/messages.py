"""Converts a column of messages to symbol indices: splits turns, truncates at EOS, and builds the vocabulary."""

import re
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

from emergent.base.errors import ConfigError, DataError, ResourceLimitError
from emergent.interfaces.records.language import TURN_SEPARATOR, Language
from emergent.readers import numbers
from emergent.readers.languages.tokenization import Message, Symbols, tokenize_messages
from emergent.readers.tables.cells import MISSING_NUMBER_MARKERS, is_missing, to_text, unwrap_item

MAX_LENGTH = 10_000
ALWAYS_ALLOWED_FLOAT_SYMBOLS, MAX_FLOAT_SYMBOLS = 4, 100
"""Bounds on the number of distinct non-integer symbols. Between them, the symbols must recur to count as discrete."""
NO_EOS = "none"
"""The value of ``eos`` that disables the end-of-sequence symbol which a file format implies."""
CONTINUOUS_MESSAGES_ERROR = "messages must be discrete, got real numbers; convert them to symbols, as with argmax"


def join_position_columns(columns: Sequence[Any]) -> list[Message]:
    """Return the messages of a table that has one column per position. Trailing empty cells are dropped.

    Raises:
        DataError: A cell contains several symbols.
    """
    messages: list[Message] = []
    for row_number, cells in enumerate(zip(*columns), 1):
        message = list(map(to_text, cells))
        while message and not message[-1]:
            message.pop()
        if invalid := [symbol for symbol in message if " " in symbol]:
            raise DataError(f"row {row_number} has '{invalid[0]}' in one position; use one symbol per column")
        messages.append(message)
    return messages


def read_messages(cells: Any, symbols: Symbols = None, eos: object = None, as_written: bool = False) -> Language:
    """Return a language that has the messages in ``cells``, and no meanings.

    Args:
        cells: One message per row, as text or as a list of symbols.
        symbols: How text is tokenized.
        eos: The end-of-sequence symbol. Each turn is truncated before its first occurrence.
        as_written: Read the text as a run's lexicon: spaces and brackets are never symbols, and any word may be one,
            including "nan".

    Raises:
        DataError: A message or a symbol is missing, ambiguous or not discrete.
        ConfigError: ``symbols`` is invalid, or no message contains ``eos``.
        ResourceLimitError: A message has more than `MAX_LENGTH` symbols.
    """
    cells = cells.tolist() if hasattr(cells, "tolist") else cells
    _reject_missing_messages(cells, markers=set() if as_written else MISSING_NUMBER_MARKERS - {eos})
    messages, has_turns = tokenize_messages(cells, symbols, as_written)
    _validate_lengths(messages)
    rounds = [_split_turns(message) for message in messages] if has_turns else []
    utterances = list(chain.from_iterable(rounds)) or messages
    name_by_token = _map_tokens_to_names(utterances)
    if eos is not None and eos != NO_EOS:
        utterances = _truncate_at_eos(utterances, name_by_token, eos)
        name_by_token = {token: name_by_token[token] for token in set().union(*utterances)}
    symbol_names = set(name_by_token.values())
    if not as_written:
        _reject_continuous_messages(utterances, symbol_names)
    _reject_missing_symbols(symbol_names, as_written)

    vocabulary = numbers.sort_values(symbol_names)
    index_by_name = {name: index for index, name in enumerate(vocabulary)}
    index_by_token = {token: index_by_name[name] for token, name in name_by_token.items()}
    encoded = [tuple(map(index_by_token.__getitem__, utterance)) for utterance in utterances]
    if not has_turns:
        return Language(encoded, symbols=vocabulary)
    remaining = iter(encoded)
    encoded_rounds = [[next(remaining) for _ in turns] for turns in rounds]
    turn_lengths = [tuple(map(len, turns)) for turns in encoded_rounds]
    return Language([sum(turns, ()) for turns in encoded_rounds], symbols=vocabulary, turns=turn_lengths)


def _reject_missing_messages(cells: Sequence[Any], markers: Collection[str]) -> None:
    """Reject ``None``, NaN and ``markers``. A marker such as NA is a word if the other messages use its letters."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    if missing_texts := texts.intersection(markers):
        alphabet = set("".join(texts - missing_texts))
        missing_texts = {text for text in missing_texts if not set(text) <= alphabet}
    for row_number, cell in enumerate(cells, 1):
        if is_missing(cell):
            raise DataError(
                f'row {row_number} has no message; use an empty one (in pandas, fillna("")), or remove the row'
            )
        if isinstance(cell, str) and cell in missing_texts:
            raise DataError(
                f"row {row_number} has the missing-value marker {cell} as its message; leave the cell empty, or "
                "remove the row; if it is a word, pass the messages as lists"
            )


def _validate_lengths(messages: Sequence[Message]) -> None:
    if not messages:
        raise DataError("the table has no rows; add at least one message")
    if (longest := max(map(len, messages))) > MAX_LENGTH:
        row_number = 1 + list(map(len, messages)).index(longest)
        raise ResourceLimitError(
            f"a message may have at most {MAX_LENGTH:,} symbols, but row {row_number} has {longest:,}; "
            "shorten it, or remove the row"
        )


def _split_turns(message: Message) -> list[Message]:
    turns: list[list[Any]] = [[]]
    for token in message:
        if token == TURN_SEPARATOR:
            turns.append([])
        else:
            turns[-1].append(token)
    return list(turns)


def _map_tokens_to_names(messages: Sequence[Message]) -> dict[Any, str]:
    """Return the symbol name of each distinct token."""
    try:
        tokens = set().union(*messages)
    except TypeError:
        raise DataError("a message is a nested list; use a number or a name for each symbol, not one-hots") from None
    return {token: get_symbol_name(token) for token in tokens}


def get_symbol_name(token: Any) -> str:
    """Return the canonical name of ``token``: 1.0, 1e0 and ``np.int64(1)`` are all "1", and whitespace is "␣"."""
    text = unwrap_item(to_text(token))
    if numbers.is_integer(text) and re.search(r"[.eE]", text):
        return str(int(float(numbers.normalize_number(text))))
    return "␣" if (isinstance(token, str) and token.isspace()) or text == " " else text


def _truncate_at_eos(messages: Sequence[Message], name_by_token: dict[Any, str], eos: object) -> list[Message]:
    eos_name = get_symbol_name(eos)
    eos_tokens = [token for token, name in name_by_token.items() if name == eos_name]
    if not eos_tokens:
        examples = " ".join(numbers.sort_values(set(name_by_token.values()))[:20])
        raise ConfigError(
            f"no message contains the end symbol '{eos_name}'; omit --eos, or pass one of: {examples}", "eos"
        )
    for token in eos_tokens:
        messages = [message[: message.index(token)] if token in message else message for message in messages]
    return list(messages)


def _reject_missing_symbols(names: Collection[str], as_written: bool) -> None:
    """Reject an empty symbol, and markers such as NaN that pad otherwise numeric messages."""
    non_numeric = {name for name in names if not numbers.is_number(name)}
    is_padding = 0 < len(non_numeric) < len(names) and non_numeric <= {"None", *MISSING_NUMBER_MARKERS}
    if "" in names or (is_padding and not as_written):
        raise DataError(
            f"a message has a missing symbol, '{min(non_numeric)}'; pad with an ordinary symbol, and pass it as --eos"
        )


def _reject_continuous_messages(messages: Sequence[Message], names: Collection[str]) -> None:
    """Reject float-valued messages, unless a few values recur, as the levels of a quantized message do."""
    float_count = sum(numbers.is_number(name) and not numbers.is_integer(name) for name in names)
    if float_count <= ALWAYS_ALLOWED_FLOAT_SYMBOLS:
        return
    if float_count > MAX_FLOAT_SYMBOLS or 2 * float_count > sum(map(len, set(map(tuple, messages)))):
        raise DataError(CONTINUOUS_MESSAGES_ERROR)
