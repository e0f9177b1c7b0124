"""Sorts labels in natural order, in which "2" precedes "10"."""

import re
from collections.abc import Iterable
from decimal import Decimal

NUMBER = re.compile(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)")


def sort_naturally(labels: Iterable[str]) -> list[str]:
    """Sort ``labels`` with the numbers in them compared by value."""

    def make_key(label: str) -> tuple[list[str | Decimal], str]:
        return [Decimal(part) if index % 2 else part for index, part in enumerate(NUMBER.split(label))], label

    return sorted(labels, key=make_key)
