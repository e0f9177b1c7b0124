"""Room impulse responses from a directory: the files of the AIR database, SOFA files, or audio files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emergent import DataError
from emergent_builtins.datasets.audio.files import SAMPLE_RATE, find_files, get_extension, read_blocks, resample
from emergent_builtins.datasets.audio.room_names import infer_rooms
from emergent_builtins.datasets.audio.sofa import read_sofa
from emergent_builtins.datasets.audio.spectral_fingerprints import CONTEXT_SIZE, FRAME_SIZE, compute_fingerprints
from emergent_builtins.datasets.splits.split_directories import parse_split_paths

# air_binaural_<room>_<channel>_<head>_<position>[_<azimuth>].mat. The WAV copies have no <channel>.
AIR_NAME = re.compile(r"air_(binaural|phone)_([a-z_]+?)((?:_\d+)*)(?:_hhp|_hfrp)?\.(\w+)$")
MAX_SECONDS = 60
DIRECT_PATH_LENGTH = SAMPLE_RATE * 35 // 10_000
"""The number of samples that count as the direct path: 1 ms before the onset and 2.5 ms after it."""


class ImpulseResponse(NamedTuple):
    """One channel of a room impulse response.

    Attributes:
        room: The room's name.
        position: Identifies the source and microphone position within the room.
        samples: Float32 at `SAMPLE_RATE`, with unit energy.
        split: train, validation or test if a directory name gives it, and otherwise "".
    """

    room: str
    position: str
    samples: np.ndarray
    split: str = ""

    def compute_fingerprints(self) -> np.ndarray:
        """Return spectral fingerprints of segments after both the onset and the peak. A lossy codec may move either."""
        peak = int(np.abs(self.samples).argmax())
        candidates = np.add.outer([0, peak], np.arange(4) * FRAME_SIZE // 2).ravel().tolist()
        starts = [start for start in candidates if start in (0, peak) or self._has_energy_after(start)]
        return compute_fingerprints(np.pad(self.samples, (0, CONTEXT_SIZE)), np.array(starts) + CONTEXT_SIZE)

    def _has_energy_after(self, start: int) -> bool:
        """Return whether the second frame of a fingerprint that begins at ``start`` has an energy above -60 dB."""
        return np.square(self.samples[start + FRAME_SIZE : start + 2 * CONTEXT_SIZE]).sum() > 1e-6

    def randomize_signs(self) -> ImpulseResponse:
        """Return a surrogate for another position: the same direct path and decay, with a random sign every 2 ms."""
        signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), len(self.samples) // 32 + 1).repeat(32)
        signs[:DIRECT_PATH_LENGTH] = 1
        return self._replace(position=f"{self.position}, rearranged", samples=self.samples * signs[: len(self.samples)])


def normalize_response(samples: np.ndarray) -> np.ndarray:
    """Scale ``samples`` to unit energy, and trim the delay before the onset to 1 ms, so that it wastes no window."""
    onset = int(np.argmax(np.abs(samples) >= 0.1 * np.abs(samples).max()))
    samples = samples[max(onset - SAMPLE_RATE // 1000, 0) :].astype(np.float64)
    return (samples / np.sqrt(np.square(samples).sum())).astype(np.float32)


def load_responses(
    directory: Path, extensions: Sequence[str], by_names: bool
) -> tuple[list[ImpulseResponse], list[str]]:
    """Return a response for each channel of each file under ``directory``, and the names of the skipped files.

    Args:
        directory: The root of the corpus.
        extensions: The audio formats to read, or empty for all. AIR's .mat files are always read.
        by_names: Treat each top-level directory or file as a room, without interpreting its name.

    Raises:
        DataError: There is no response, a file is unreadable, silent or too long, or room names are ambiguous.
    """
    files = find_files(directory, extensions, extra_extensions=["mat"] if extensions else ["mat", "sofa"])
    air_matches = {name: AIR_NAME.search(path.name.lower()) for name, path in files.items()}

    def is_used(name: str) -> bool:
        # AIR's phone recordings were made through a mock-up of a phone. The paper uses the binaural ones.
        if match := air_matches[name]:
            return match[1] == "binaural"
        return get_extension(name) != "mat" and (by_names or "air_phone_" not in files[name].name.lower())

    used_names = list(filter(is_used, files))
    locations = parse_split_paths(used_names)
    non_air_names = [name for name in used_names if not air_matches[name]]
    if by_names:
        rooms = {name: name.partition("/")[0] if "/" in name else files[name].stem for name in non_air_names}
    else:
        rooms = infer_rooms({name: locations[name].path for name in non_air_names})
    responses = []
    for name in used_names:
        match = air_matches[name]
        room, position = _parse_air_name(match, name) if match else (rooms[name], name)
        split = "" if by_names else locations[name].split
        measurements = _read_measurements(files[name], position)
        if not any(channels.any() for channels in measurements.values()):
            raise DataError(f"the impulse response {files[name]} is silent. Replace or remove it.")
        responses += [
            ImpulseResponse(room, measurement_position, normalize_response(channel), split)
            for measurement_position, channels in measurements.items()
            for channel in channels.T
            if channel.any()
        ]
    if not responses:
        raise DataError(
            f"{directory} contains no impulse response. Set data.rooms to AIR's files or to a directory with a "
            "subdirectory of audio files per room, or remove it to simulate rooms."
        )
    return responses, [name for name in files if name not in locations]


def _parse_air_name(match: re.Match[str], name: str) -> tuple[str, str]:
    """Return the room and the position from a match of `AIR_NAME`. Without a position, ``name`` serves as one."""
    _, room, numbers, extension = match.groups()
    position_fields = numbers.split("_")[3 if extension == "mat" else 2 :]
    return room, position_fields[0].zfill(3) if position_fields else name


def _read_measurements(path: Path, position: str) -> dict[str, np.ndarray]:
    """Return samples of shape (samples, channels) by position. Each measurement of a SOFA file is a position."""
    extension = get_extension(path.name)
    if extension == "sofa":
        return {f"{position}, {index:04}": channels for index, channels in enumerate(read_sofa(path, MAX_SECONDS))}
    return {position: _read_mat(path) if extension == "mat" else _read_audio(path)}


def _read_audio(path: Path) -> np.ndarray:
    blocks = []
    for block in read_blocks(path):
        blocks.append(block)
        if sum(map(len, blocks)) > MAX_SECONDS * SAMPLE_RATE:
            raise DataError(f"{path} is longer than {MAX_SECONDS} s, the limit for an impulse response. Remove it.")
    return np.concatenate(blocks)


def _read_mat(path: Path) -> np.ndarray:
    from scipy.io import loadmat

    try:
        content = loadmat(path, simplify_cells=True)
        return resample(np.asarray(content["h_air"], np.float32), int(content["air_info"]["fs"]))[:, None]
    except Exception as error:
        raise DataError(f"cannot read {path} as an AIR file ({error!r}). Replace or remove it.") from None
