"""Reverberation by convolution with a room impulse response: the h in the acoustic paper's (w + n) * h."""

import hashlib
import math
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Channel, Config, ConfigError, DataLeakError, Signal, digest, fixed_shapes
from emergent_builtins.datasets.audio import held_out
from emergent_builtins.datasets.audio.impulse_responses import load_responses
from emergent_builtins.datasets.audio.room_splits import RoomSplits
from emergent_builtins.datasets.audio.simulated_rooms import load_simulated_responses

RESERVED_CONDITIONS = {"clean", "validation", "train_rooms", "symbols", "channel", "train_talkers"}
"""The condition of a room with one of these names gets a suffix, as in clean_room."""


class RoomConfig(Config):
    """Settings of the `room` stage."""

    source: str = "rooms"
    """The key in [data] that gives the directory of impulse responses."""
    train: list[str] = Field(default_factory=list)
    """The training rooms. By default, the paper's (booth, lecture, office), or all but the test rooms."""
    test: list[str] = Field(default_factory=list)
    """The held-out rooms. By default, the paper's (meeting, stairway), or the last third in order of name."""
    use: Literal["train", "test"] | list[str] | None = None
    """The rooms that a condition uses: a split or a list of names. By default, the test rooms."""
    divide_by: Literal["content", "names"] = "content"
    """With "content", rooms that share an impulse response are kept in one split. With "names", each top-level
    directory or file is a separate room, regardless of its content and name."""
    extensions: list[str] = Field(default_factory=list)
    """Read only audio files with these extensions, such as ["wav"]. By default, all audio files."""


class Room(Channel):
    """The impulse responses come from data.rooms, or are simulated. Each is normalized to unit energy.

    The reverberation is truncated at the end of the window. Each test room is an evaluation condition.
    """

    config: RoomConfig
    packable = True
    shareable = True
    takes = "waveform"

    def build(self) -> None:
        """Load the impulse responses, split the rooms, and select the responses of this stage's phase.

        Raises:
            ConfigError: ``source`` is not in ``[data]``, or ``train``, ``test`` or ``use`` is invalid.
            DataError: The impulse responses cannot be read.
            DataLeakError: A test room is or was used in training.
        """
        config, directory = self.config, self.setup.data(self.config.source)
        if not directory and config.source != "rooms":
            raise ConfigError(f"data.{config.source} is not set. Set it to a directory of impulse responses.", "source")
        by_names = config.divide_by == "names"
        key = ("rooms", directory, by_names, *config.extensions)
        if directory:
            all_responses, skipped_files = self.setup.shared(
                key, lambda: load_responses(directory, config.extensions, by_names)
            )
        else:
            all_responses, skipped_files = self.setup.shared(key, load_simulated_responses), []
            self.ignored["extensions"] = "the rooms are simulated unless data.rooms is set"
        known_rooms = {response.room for response in all_responses}
        held_out.validate_names("room", known_rooms, train=config.train, test=config.test, use=config.use)
        settings = (config.train, config.test, by_names, bool(directory), self.setup.trained_on.get("rooms", []))
        splits = self.setup.shared((key, digest(settings)), lambda: RoomSplits(all_responses, *settings))
        self.rooms = splits.rooms
        active_rooms = self._select_rooms()
        by_room = [splits.select_responses(name, self.setup.phase) for name in active_rooms]
        self.responses = [response for responses in by_room for response in responses]
        # All rooms are equally likely, whatever their number of responses.
        probabilities = torch.tensor([1 / len(responses) / len(by_room) for responses in by_room for _ in responses])
        self.edges = nn.Buffer(probabilities.cumsum(0)[:-1], persistent=False)
        self.responses_key = (key, digest(settings), tuple(active_rooms), self.setup.phase)
        if self.setup.phase == "train":
            self.trains_on["rooms"] = splits.list_identifiers(self.responses)
        self.provenance[config.source] = "simulated"
        if directory:
            checksum = hashlib.sha256(b"".join(response.samples.tobytes() for response in all_responses)).hexdigest()
            self.provenance[config.source] = f"{len(all_responses)} measured responses (checksum {checksum[:12]})"
            description = held_out.describe_splits(self.rooms | {"files left out": skipped_files})
            self.provenance[f"{config.source}, divided"] = f"{description} (checksum {splits.checksum})"

    def _select_rooms(self) -> list[str]:
        """Return the names of the rooms that this stage samples from."""
        config, phase = self.config, self.setup.phase
        if not self.rooms["test"] and not config.use:  # Without a test room, every condition uses the training rooms.
            config.use = "train"
        if not config.use:
            return self.rooms[phase] or self.rooms["train"]
        names = self.rooms[config.use] if isinstance(config.use, str) else config.use
        if not names:
            raise ConfigError(
                f'"{config.use}" selects no room, because a single room cannot be held out. Add a room, or list names.',
                "use",
            )
        test_names = [name for name in names if name in self.rooms["test"]]
        if test_names and phase == "train" and config.divide_by == "content":
            raise DataLeakError(
                f"'{test_names[0]}' is a test room, so training cannot use it. Select training rooms with train.", "use"
            )
        return names

    def conditions(self) -> dict[str, dict[str, Any]]:
        """Return the settings of the condition ``train_rooms``, and of one condition per test room."""
        conditions: dict[str, dict[str, Any]] = {"train_rooms": {"use": "train"}}
        for room in self.rooms["test"]:
            name = room.replace(".", "_")  # A dot would split the condition's config key.
            while name in RESERVED_CONDITIONS or name in conditions or (name != room and name in self.rooms["test"]):
                name += "_room"
            conditions[name] = {"use": [room]}
        return conditions

    def _compute_spectra(self, window: int, fft_size: int, norm: str) -> Tensor:
        """Return the spectra (responses, bins) of the first ``window`` samples. Later ones cannot reach the window."""
        truncated = [response.samples[:window] for response in self.responses]
        padded = np.stack([np.pad(samples, (0, window - len(samples))) for samples in truncated])
        return torch.fft.rfft(torch.from_numpy(padded).to(self.device), fft_size, norm=norm)

    def forward(self, signal: Signal) -> Signal:
        """Convolve each waveform with a random impulse response.

        The note ``response`` is its index in ``responses``. Unless shapes are fixed, ``room`` is its room's name.
        """
        waveforms = signal.data
        window = waveforms.shape[1]
        fft_size = 2 * _get_fast_fft_size(window)  # Long enough that the circular convolution does not wrap around.
        # cuFFT does not normalize, so torch would spend a pass over the batch on it. The spectra hold the factor.
        norm = "forward" if waveforms.is_cuda else "backward"
        key = (self.responses_key, "spectra", window, self.device)
        spectra = self.setup.shared(key, lambda: self._compute_spectra(window, fft_size, norm))
        response_indices = torch.bucketize(self.rand(len(waveforms)), self.edges)
        chunk_size = len(waveforms) if waveforms.is_cuda else max(2**19 // fft_size, 1)  # Fits in the CPU cache.
        outputs = []
        for chunk, indices in zip(waveforms.split(chunk_size), response_indices.split(chunk_size)):
            product = torch.fft.rfft(chunk, fft_size) * spectra.index_select(0, indices)
            outputs.append(torch.fft.irfft(product, fft_size, norm=norm)[:, :window])
        notes = {} if fixed_shapes() else {"room": [self.responses[index].room for index in response_indices.tolist()]}
        output = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        return signal.with_data(output, **notes, response=response_indices)


def _get_fast_fft_size(min_size: int) -> int:
    """Return the smallest size >= ``min_size`` that is a power of two times 1, 3, 5 or 75."""
    return min(factor * 2 ** max(math.ceil(math.log2(min_size / factor)), 0) for factor in (1, 3, 5, 75))
