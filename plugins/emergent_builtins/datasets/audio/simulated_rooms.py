"""AIR's five rooms, simulated by pyroomacoustics with their size, RT60 and direct-to-reverberant ratio."""

from importlib import metadata
from typing import IO, NamedTuple

import numpy as np

from emergent import cached
from emergent_builtins.datasets.audio.files import SAMPLE_RATE
from emergent_builtins.datasets.audio.impulse_responses import DIRECT_PATH_LENGTH, ImpulseResponse, normalize_response

POSITION_COUNT = 8


class RoomModel(NamedTuple):
    """A shoebox room. ``distances_m`` is the range of distances from the source to the microphone."""

    size_m: tuple[float, float, float]
    distances_m: tuple[float, float]
    rt60_s: float
    direct_to_reverberant_db: float


# Measured on AIR (Jeub, Schäfer and Vary, 2009). AIR does not give the stairway's size, so that is assumed.
ROOMS = {
    "booth": RoomModel((3.0, 1.8, 2.2), (0.5, 1.5), 0.24, 5.8),
    "office": RoomModel((5.0, 6.4, 2.9), (1.0, 3.0), 0.60, 1.8),
    "lecture": RoomModel((10.8, 10.9, 3.15), (2.25, 10.2), 0.86, -2.9),
    "meeting": RoomModel((8.0, 5.0, 3.1), (1.45, 2.8), 0.32, 6.1),
    "stairway": RoomModel((5.0, 7.0, 6.0), (1.0, 3.0), 0.92, 1.5),
}


def load_simulated_responses() -> list[ImpulseResponse]:
    """Return `POSITION_COUNT` responses for each of `ROOMS`. They are simulated once and cached on disk."""

    def write(file: IO[bytes]) -> None:
        arrays = {
            f"{room} {position}": samples
            for room, model in ROOMS.items()
            for position, samples in enumerate(_simulate_room(model))
        }
        np.savez(file, **arrays)  # type: ignore[arg-type]

    with np.load(cached("rooms", (1, ROOMS, metadata.version("pyroomacoustics")), write)) as arrays:
        return [ImpulseResponse(key.split()[0], key.split()[1], arrays[key]) for key in arrays]


def _simulate_room(model: RoomModel) -> list[np.ndarray]:
    import pyroomacoustics as pra

    size, random = np.array(model.size_m), np.random.RandomState(0)
    distances = np.linspace(*model.distances_m, POSITION_COUNT)
    positions = [_sample_position(size, distance, random) for distance in distances]

    def compute_response(absorption: float, source: np.ndarray, microphone: np.ndarray) -> np.ndarray:
        pra.random.seed(0)
        material = pra.Material(absorption, scattering=0.3)
        room = pra.ShoeBox(size, fs=SAMPLE_RATE, materials=material, max_order=3, ray_tracing=True)
        room.set_ray_tracing(n_rays=2000, receiver_radius=0.4)
        room.add_source(source).add_microphone(microphone).compute_rir()
        return normalize_response(room.rir[0][0])

    # Sabine's formula is off by up to a factor of two, so the absorption is corrected by the measured RT60.
    absorption = pra.inverse_sabine(model.rt60_s, size)[0]
    for _ in range(3):
        response = compute_response(absorption, *positions[POSITION_COUNT // 2])
        measured_rt60 = pra.experimental.measure_rt60(response, SAMPLE_RATE, 30)
        absorption = 1 - (1 - absorption) ** (measured_rt60 / model.rt60_s)
    responses = [compute_response(absorption, *position) for position in positions]
    # AIR's loudspeaker faced the microphone, so its direct path is stronger than that of a point source.
    ratios_db = [
        10 * np.log10(np.square(response[:DIRECT_PATH_LENGTH]).sum() / np.square(response[DIRECT_PATH_LENGTH:]).sum())
        for response in responses
    ]
    for response in responses:
        response[:DIRECT_PATH_LENGTH] *= 10 ** ((model.direct_to_reverberant_db - np.mean(ratios_db)) / 20)
    return [normalize_response(response) for response in responses]


def _sample_position(size: np.ndarray, distance: float, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates of a source and a microphone at head height, ``distance`` apart and clear of the walls."""
    while True:
        source, angle = random.uniform(0.45, size[:2] - 0.45), random.uniform(0, 2 * np.pi)
        microphone = source + distance * np.array([np.cos(angle), np.sin(angle)])
        if ((microphone > 0.45) & (microphone < size[:2] - 0.45)).all():
            return np.append(source, 1.3), np.append(microphone, 1.4)
