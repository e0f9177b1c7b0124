"""Parses the messages that EGG's games print to their logs."""

import json
import re
from typing import Any

import numpy as np

from emergent.base.errors import DataError
from emergent.readers.languages.interactions import decode_symbols

VALIDATION_EVENTS = re.compile(r"^INPUTS\n(.*)\nLABELS\n(.*)\nMESSAGES\n(.*)$", re.MULTILINE)
"""The output of EGG's callback ``PrintValidationEvents``."""
CHANNEL_GAME = re.compile(r"^input: (\d+) -> message: (\d+(?:,\d+)*) -> output: (\d+)", re.MULTILINE)
OBJECTS_GAME = re.compile(r"^([-\d.,]+) -> [-\d.,; ]+ -> (\d+(?:,\d+)*) -> (.*) \(label=\d+\)", re.MULTILINE)
TRAINING_LOG = re.compile(r'^\{"loss": .*"mode": "(train|test)", "epoch": \d+\}$', re.MULTILINE)


def parse_dump(text: str) -> dict[str, Any]:
    """Return the columns of an EGG dump, named like the fields of an ``Interaction``, or ``{}`` for any other text.

    Raises:
        DataError: The text is an EGG log, but has no messages, a truncated dump, or several different dumps.
    """
    if "\nMESSAGES\n" in text and (events := VALIDATION_EVENTS.findall(text)):
        if len(set(events)) > 1:
            raise DataError(f"the log has {len(events)} dumps of validation events; keep only the one to analyze")
        try:
            inputs, labels, messages = (np.array(json.loads(line)) for line in events[0])
        except ValueError:
            raise DataError("the log's INPUTS, LABELS or MESSAGES are truncated or ragged; save it again") from None
        return {"sender_input": inputs, "labels": labels, "message": decode_symbols(messages)}
    if " -> " in text and (rows := CHANNEL_GAME.findall(text) or OBJECTS_GAME.findall(text)):
        line_count = sum(" -> " in line for line in text.splitlines())
        if len(rows) != line_count:
            raise DataError(
                f"only {len(rows)} of the {line_count} lines with '->' in this EGG dump are complete; "
                "complete or remove the others"
            )
        return {
            "sender_input": [row[0].split(",") for row in rows],
            "message": [list(map(int, row[1].split(","))) for row in rows],
            "receiver_output": [row[2] for row in rows],
        }
    if TRAINING_LOG.search(text[:10_000]):
        raise DataError(
            "the file seems to be an EGG log without messages; "
            "train with the callback InteractionSaver or PrintValidationEvents, and pass its output"
        )
    return {}
