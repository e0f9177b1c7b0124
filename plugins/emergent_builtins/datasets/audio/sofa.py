"""Reads impulse responses from SOFA files (AES69), which are netCDF-4 files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from emergent import DataError
from emergent_builtins.datasets.audio.files import resample

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1000, 10**6


def read_sofa(path: Path, max_seconds: float) -> Iterator[np.ndarray]:
    """Yield each measurement as float32 at the channel's sample rate, shape (samples, receivers * emitters).

    Raises:
        DataError: The file is unreadable, has no impulse responses, or has one that is longer than ``max_seconds``.
    """
    import netCDF4  # Imported lazily, since it is slow to import.

    try:
        with netCDF4.Dataset(path) as dataset:
            if missing := [name for name in ("Data.IR", "Data.SamplingRate") if name not in dataset.variables]:
                raise DataError(f"{path} has no {missing[0]}. Use a SOFA file whose DataType is FIR or FIR-E.")
            responses = dataset.variables["Data.IR"]
            rates = np.ma.filled(dataset.variables["Data.SamplingRate"][:], 0).ravel()
            if responses.ndim < 2 or not responses.size or len(rates) not in (1, len(responses)):
                raise DataError(
                    f"{path}: Data.IR must have shape (measurements, receivers, samples), with one sampling rate or "
                    f"one per measurement, got {responses.shape} and {len(rates)} rates. Replace or remove it."
                )
            sample_axis = responses.dimensions.index("N") if "N" in responses.dimensions[1:] else responses.ndim - 1
            for index, rate in enumerate(np.broadcast_to(rates, len(responses)).tolist()):
                if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE or responses.shape[sample_axis] > max_seconds * rate:
                    raise DataError(
                        f"{path}: a response must have at most {max_seconds} s at {MIN_SAMPLE_RATE:,} to "
                        f"{MAX_SAMPLE_RATE:,} Hz, got {responses.shape[sample_axis]:,} samples at {rate:g} Hz. "
                        "Replace or remove it."
                    )
                samples = np.moveaxis(np.ma.filled(responses[index], 0), sample_axis - 1, 0).astype(np.float32)
                if not np.isfinite(samples).all():
                    raise DataError(f"{path} contains NaN or infinite samples. Replace or remove it.")
                yield resample(np.ascontiguousarray(samples.reshape(len(samples), -1)), rate)
    except (OSError, RuntimeError) as error:
        raise DataError(f"cannot read {path} as a SOFA file ({error}). Replace or remove it.") from None
