"""Measures the throughputs in docs/speed.md and those of their reference implementations, on the same cores.

Usage: python benchmarks/speed.py --egg PATH_TO_EGG [--threads N] [--device cuda] [--only NAME ...]
Without --egg, the rows against EGG are omitted. EGG's requirements must be installed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import egg_runs

from emergent.training.hardware import choose_precision

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
Row = tuple[str, Sequence[float], Sequence[float]]
"""A label, the measurements of emergent, and those of the reference implementation."""


class Benchmarks:
    """The benchmarks, configured by the command-line ``options``. Each ``measure_NAME`` method yields table rows."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.peak_mb: dict[str, float] = {}
        self.overrides = [f"threads={options.threads}", f"device={options.device}"]
        self.precisions = sorted({choose_precision(options.device), "float32"})
        self.egg = egg_runs.EggRunner(options.egg, options.device)

    def _measure_throughput(self, implementation: str, workload: str, *overrides: str) -> float:
        """Run rates.py in a new process, and return its rounds per second."""
        command = [sys.executable, "-Wignore", str(BENCHMARK_DIRECTORY / "rates.py"), implementation, workload]
        command += [str(self.options.seconds), *self.overrides, *overrides]
        result = json.loads(subprocess.check_output(command))
        if implementation == "ours":
            self.peak_mb[workload] = max(self.peak_mb.get(workload, 0), result["peak_mb"])
        return result["rounds_per_second"]

    def _bind_precisions(self, workload: str, *overrides: str) -> list[Callable[[], float]]:
        """Return a function that measures emergent, for each precision."""
        return [
            partial(self._measure_throughput, "ours", workload, *overrides, f"precision={precision}")
            for precision in self.precisions
        ]

    def _run_interleaved(self, *functions: Callable[[], float]) -> list[Sequence[float]]:
        """Return each function's results. Calls are interleaved, so that changes in system load affect all of them."""
        repeats = [[function() for function in functions] for _ in range(self.options.repeats)]
        return list(zip(*repeats))

    def measure_symbols(self) -> Iterator[Row]:
        """Compare the throughput of the symbolic game with EGG's."""
        for batch_size in (256, 5120):
            *rates_by_precision, egg_rates = self._run_interleaved(
                *self._bind_precisions("symbols", f"batch_size={batch_size}"),
                partial(self.egg.measure_throughput, batch_size, self.options.seconds),
            )
            for precision, rates in zip(self.precisions, rates_by_precision):
                yield f"Rounds/s against EGG, batch {batch_size:,}, {precision}", rates, egg_rates

    def measure_acoustic(self) -> Iterator[Row]:
        """Compare the throughput of the acoustic game with both modes of plain_acoustic.py."""
        *rates_by_precision, cached_rates, subprocess_rates = self._run_interleaved(
            *self._bind_precisions("acoustic"),
            partial(self._measure_throughput, "plain", "acoustic"),
            partial(self._measure_throughput, "process", "acoustic"),
        )
        references = {"batched torchaudio": cached_rates, "a process per utterance": subprocess_rates}
        for label, reference_rates in references.items():
            for precision, rates in zip(self.precisions, rates_by_precision):
                yield f"Acoustic rounds/s against {label}, {precision}", rates, reference_rates

    def measure_graph(self) -> Iterator[Row]:
        """Compare the throughput of the graph game with plain_graphs.py."""
        rates, reference_rates = self._run_interleaved(
            partial(self._measure_throughput, "ours", "graph"), partial(self._measure_throughput, "plain", "graph")
        )
        yield "Graph rounds/s against a DataLoader, float32", rates, reference_rates

    def measure_topsim(self) -> Iterator[Row]:
        """Compare the time of topsim with emlangkit's, and verify that the values agree."""
        import numpy as np
        from emlangkit.metrics import compute_topographic_similarity

        import emergent

        meanings = np.random.default_rng(0).integers(5, size=(3000, 6))
        messages = np.c_[meanings[:, :3], np.random.default_rng(1).integers(5, size=(3000, 5))]
        values = []

        def measure_seconds(compute: Callable[[], object]) -> float:
            start = time.perf_counter()
            values.append(compute())
            return time.perf_counter() - start

        def compute_topsim() -> object:
            return emergent.analyze(messages, meanings, metrics={"topsim": {"shuffles": 0}})["topsim"]

        seconds, reference_seconds = self._run_interleaved(
            partial(measure_seconds, compute_topsim),
            partial(measure_seconds, lambda: compute_topographic_similarity(messages, meanings)[0]),
        )
        assert np.ptp(np.array(values)) < 1e-9, f"the implementations disagree: {values}"
        yield "Seconds for topsim of 3,000 messages, against emlangkit", seconds, reference_seconds


def _format_range(values: Sequence[float]) -> str:
    median = statistics.median(values)
    format_spec = ",.0f" if median >= 100 else ".3g"
    return f"{median:{format_spec}} ({min(values):{format_spec}} to {max(values):{format_spec}})"


def main() -> None:
    """Print a Markdown table of the selected benchmarks, and the peak memory of emergent."""
    names = ["symbols", "acoustic", "graph", "topsim"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--egg", type=Path, help="a checkout of facebookresearch/EGG")
    parser.add_argument("--threads", type=int, default=1, help="the number of threads and of cores")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="the device of all implementations")
    parser.add_argument("--seconds", type=float, default=8, help="the duration of each throughput measurement")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    benchmarks = Benchmarks(options)
    print("| Work | Ours | The rival | Ratio |\n| --- | --- | --- | --- |")
    for name in options.only:
        if name == "symbols" and not options.egg:
            continue
        for label, values, reference_values in getattr(benchmarks, f"measure_{name}")():
            ratio = statistics.median(values) / statistics.median(reference_values)
            speedup = 1 / ratio if label.startswith("Seconds") else ratio
            ranges = f"{_format_range(values)} | {_format_range(reference_values)}"
            print(f"| {label} | {ranges} | {speedup:.1f}× |", flush=True)
    print("\nOur peak memory:", ", ".join(f"{name} {mb:,.0f} MB" for name, mb in benchmarks.peak_mb.items()))


if __name__ == "__main__":
    main()
