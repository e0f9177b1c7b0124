"""Infers the room of an impulse response from its directory or file name."""

import re
from collections.abc import Mapping
from itertools import takewhile

from emergent import DataError

POSITION_WORDS = "pos|position|p|mic|m|ch|channel|src|source|s|rec|receiver|r|take|ir|rir|az|azimuth|angle|dist"
SIDE_WORDS = "left|right|l|r|near|far|front|back|rear|centre|center|copy|[a-d]"
POSITION_SUFFIX = re.compile(
    rf"([\W_]+((({POSITION_WORDS})\d+){{2,}}|(({POSITION_WORDS})[\W_]?)?(\d+(m|cm|deg)?|{SIDE_WORDS}))\)?)+$",
    re.IGNORECASE,
)
"""The end of a file name that distinguishes positions in one room, as in kitchen_2, hall-pos3-left or hall_s1r2."""


def infer_rooms(paths: Mapping[str, list[str]]) -> dict[str, str]:
    """Return each file's room: its top-level directory, or else its stem without the position suffix.

    Args:
        paths: The path components of each file, without split directories, by file name.

    Raises:
        DataError: Two files outside any directory could belong to one room or to two.
    """
    stems = {name: path[0].rpartition(".")[0] for name, path in paths.items() if len(path) == 1}
    top_level = {name: _strip_position(stem) for name, stem in stems.items()}
    top_level = _strip_common_prefix(top_level, have_positions=all(map(POSITION_SUFFIX.search, stems.values())))
    if len(top_level) == len(paths) > 1 and len({room.casefold() for room in top_level.values()}) == 1:
        first, second, *_ = top_level
        raise _make_ambiguity_error(first, second)
    name_by_first_word: dict[str, str] = {}
    for name, room in top_level.items():
        other = name_by_first_word.setdefault(re.split(r"[\W_]", room.casefold())[0], name)
        if top_level[other].casefold() != room.casefold():
            raise _make_ambiguity_error(other, name)
    spellings: dict[str, str] = {}
    rooms = {name: top_level.get(name, path[0]) for name, path in paths.items()}
    return {name: spellings.setdefault(room.casefold(), room) for name, room in rooms.items()}


def _strip_common_prefix(rooms: dict[str, str], have_positions: bool) -> dict[str, str]:
    """Remove the leading words that all ``rooms`` share, unless those could be the room and the rest a position.

    That is ruled out if every file name has a position suffix, or if the first word is in `POSITION_WORDS`, like ir.
    """
    words = [re.findall(r"[^\W_]+[\W_]*|^[\W_]+", room.casefold()) for room in rooms.values()]
    prefix = list(takewhile(lambda column: len(set(column)) == 1, zip(*(room_words[:-1] for room_words in words))))
    if not prefix or len(set(map(tuple, words))) < 2:
        return rooms
    if not have_positions and not re.fullmatch(rf"({POSITION_WORDS})[\W_]+", prefix[0][0]):
        return rooms
    return {name: room[sum(len(column[0]) for column in prefix) :] for name, room in rooms.items()}


def _make_ambiguity_error(first: str, second: str) -> DataError:
    return DataError(
        f"{first} and {second} could be one room or two. Put each room's files in a directory named after the room, "
        'or set divide_by = "names" if each file is a room.'
    )


def _strip_position(stem: str) -> str:
    """Return the room in ``stem``: office2 for office2_1, but office for office2."""
    room = POSITION_SUFFIX.sub("", stem)
    if room == stem:
        room = stem.rstrip("0123456789")
    return room or "room"
