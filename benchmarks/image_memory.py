"""Measures the peak memory of a complete run of images/reference on synthetic 32 × 32 images, with an empty cache.

Usage: python benchmarks/image_memory.py COUNT [folder|npz]
"""

import os
import resource
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

SIDE, CLASS_COUNT = 32, 10


def generate_images(count: int) -> Iterator[Image.Image]:
    """Yield ``count`` RGB images, each upsampled from 4 × 4 random pixels."""
    generator = np.random.default_rng(0)
    for _ in range(count):
        yield Image.fromarray(generator.integers(0, 256, (4, 4, 3), np.uint8)).resize((SIDE, SIDE))


def write_directory(path: Path, count: int) -> None:
    """Write ``count`` JPEG files under ``path``, with one subdirectory per class."""
    for label in range(CLASS_COUNT):
        (path / str(label)).mkdir(parents=True)
    for index, image in enumerate(generate_images(count)):
        image.save(path / str(index % CLASS_COUNT) / f"{index}.jpg")


def write_npz(path: Path, count: int) -> None:
    """Write ``count`` images to an .npz file, one at a time, because a child inherits its parent's peak memory."""
    with zipfile.ZipFile(path, "w") as archive, archive.open("images.npy", "w", force_zip64=True) as member:
        header = {"descr": "|u1", "fortran_order": False, "shape": (count, SIDE, SIDE, 3)}
        np.lib.format.write_array_header_1_0(member, header)
        for image in generate_images(count):
            member.write(image.tobytes())


def main(count: str, kind: str = "folder") -> None:
    """Run the preset on ``count`` images stored as ``kind``, "folder" or "npz", and print its resource usage."""
    with tempfile.TemporaryDirectory() as directory:
        data = Path(directory, f"images.{kind}")
        write_dataset = {"folder": write_directory, "npz": write_npz}[kind]
        write_dataset(data, int(count))
        command = [sys.executable, "-m", "emergent", "run", "images/reference", "--out", f"{directory}/run"]
        command += ["--set", f"data.images={data}", "--set", "threads=1"]
        subprocess.run(command, env=os.environ | {"EMERGENT_CACHE": f"{directory}/cache"}, check=True)
        report_bytes = Path(directory, "run", "report.html").stat().st_size
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_bytes, seconds = usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime
    peak_gb, report_mb = peak_bytes / 1e9, report_bytes / 1e6
    print(f"{peak_gb:.2f} GB at most, {seconds:.0f} s of the processor, a report of {report_mb:.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
