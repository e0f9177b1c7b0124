"""Splits rooms into training and test rooms, and holds out one position of each training room for validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emergent import digest
from emergent_builtins.datasets.audio import held_out
from emergent_builtins.datasets.audio.impulse_responses import ImpulseResponse
from emergent_builtins.datasets.audio.spectral_fingerprints import (
    concatenate_fingerprints,
    decode_fingerprints,
    encode_fingerprints,
    find_matches,
)

PAPER_SPLITS = {"booth": "train", "lecture": "train", "office": "train", "meeting": "test", "stairway": "test"}
NOT_IN_PAPER = "aula_carolina"
"""AIR's sixth room. It is unused by default, so that the complete database gives the paper's conditions."""


@dataclass
class RoomSplits:
    """The assignment of rooms and positions to splits.

    Attributes:
        responses: All impulse responses.
        train_names: The room stage's setting ``train``.
        test_names: The room stage's setting ``test``.
        by_names: True for ``divide_by = "names"``, which does not group rooms by fingerprints.
        is_measured: False for simulated rooms. They are identified by name only, and are distinct from measured rooms.
        trained_on: Identifiers of the data that the agents were already trained on.
        rooms: The room names under the keys train, validation, test and unused.
        checksum: A hash of the assignment, for provenance.
    """

    responses: list[ImpulseResponse]
    train_names: list[str]
    test_names: list[str]
    by_names: bool
    is_measured: bool
    trained_on: Sequence[str]

    def __post_init__(self) -> None:
        self.by_room: dict[str, list[ImpulseResponse]] = {}
        for response in self.responses:
            self.by_room.setdefault(response.room, []).append(response)
        by_response = [response.compute_fingerprints() for response in self.responses]
        fingerprints = concatenate_fingerprints(by_response)
        # The (room, position) of each fingerprint.
        locations = [
            (response.room, response.position) for response, rows in zip(self.responses, by_response) for _ in rows
        ]
        duplicate_locations: set[tuple[tuple[str, str], tuple[str, str]]] = set()
        if self.is_measured and not self.by_names:
            pairs = np.unique(find_matches(fingerprints, fingerprints), axis=0)
            duplicate_locations = {(locations[a], locations[b]) for a, b in pairs if locations[a] != locations[b]}
        trained_rows = find_matches(fingerprints, decode_fingerprints(self.trained_on))[:, 0]
        trained_locations = {locations[row] for row in trained_rows}
        # These cannot be used for validation, because their audio is or was training data.
        self.excluded_locations = trained_locations.union(*duplicate_locations)
        trained_rooms = {room for room, _ in trained_locations}
        trained_rooms |= {room for room in self.by_room if self._get_identifier(room) in self.trained_on}
        duplicate_rooms = [(first[0], second[0]) for first, second in duplicate_locations]
        self.rooms = held_out.assign_splits(
            "room", self._get_default_splits(), self.train_names, self.test_names, duplicate_rooms, trained_rooms
        )
        labels = [(response.room, response.position, response.split) for response in self.responses]
        self.checksum = digest(labels, self.rooms)[:12]

    def _get_default_splits(self) -> dict[str, str]:
        """Return each room's split by its directory, or else as in the paper. Additional rooms then never train."""
        splits = held_out.merge_directory_splits(
            "room", ((response.room, response.split) for response in self.responses)
        )
        if any(splits.values()) or self.train_names or not set(PAPER_SPLITS) <= set(splits):
            return splits
        if self.test_names:
            return {room: "" if room in PAPER_SPLITS or self.by_names else "unused" for room in splits}
        extra_rooms = [room for room in splits if room not in PAPER_SPLITS]
        return PAPER_SPLITS | {
            room: "unused" if self.by_names or room == NOT_IN_PAPER else "test" for room in extra_rooms
        }

    def select_responses(self, room: str, phase: str) -> list[ImpulseResponse]:
        """Return the responses of ``room`` for ``phase``.

        A training room has separate positions for validation. If it cannot spare one, validation uses its responses
        with randomized signs.
        """
        responses = self.by_room[room]
        if room not in self.rooms["train"]:
            return responses
        validation_positions = self._choose_validation_positions(room)
        if phase != "validation":
            return [response for response in responses if response.position not in validation_positions]
        if validation_positions:
            return [response for response in responses if response.position in validation_positions]
        return responses if self.by_names else [response.randomize_signs() for response in responses]

    def _choose_validation_positions(self, room: str) -> set[str]:
        """Return the positions in a validation directory, or else the middle one. Empty if none can be held out."""
        responses = self.by_room[room]
        positions = sorted({response.position for response in responses})
        eligible = [position for position in positions if (room, position) not in self.excluded_locations]
        explicit = {response.position for response in responses if response.split == "validation"}.intersection(
            eligible
        )
        if 0 < len(explicit) < len(positions):
            return explicit
        if len(positions) == 1 or not eligible or self.rooms["validation"]:
            return set()
        middle = positions[len(positions) // 2]
        return {middle if middle in eligible else eligible[len(eligible) // 2]}

    def list_identifiers(self, responses: Sequence[ImpulseResponse]) -> list[str]:
        """Return the identifiers of ``responses`` for `Plugin.trains_on`: fingerprints, if measured, and room names."""
        names = sorted({self._get_identifier(response.room) for response in responses})
        if not self.is_measured:
            return names
        fingerprints = concatenate_fingerprints(response.compute_fingerprints() for response in responses)
        return [encode_fingerprints(fingerprints), *names]

    def _get_identifier(self, room: str) -> str:
        return f"room {room}" if self.is_measured else f"simulated room {room}"
