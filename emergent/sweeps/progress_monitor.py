"""Reports a sweep's progress: a line when a job ends, and periodic lines on the running jobs and the time left."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from emergent.sweeps.job_progress import JobProgress, get_progress_path

MIN_INTERVAL_S, MAX_INTERVAL_S = 5, 60
INTERVAL_FRACTION = 0.2
"""The interval between two lines, as a fraction of the elapsed time, so that a long sweep's log stays short."""
MAX_LISTED_JOBS = 3


class ProgressMonitor:
    """The progress of a sweep's jobs.

    Args:
        cost_by_job_file: A number for each job that is proportional to its expected duration.
        print_line: Called with each line, never concurrently.
    """

    def __init__(self, cost_by_job_file: Mapping[Path, float], print_line: Callable[[str], object]) -> None:
        self._pending_costs = {path: max(cost, 1) for path, cost in cost_by_job_file.items()}
        self._job_count, self._total_cost = len(self._pending_costs), sum(self._pending_costs.values())
        self._trained_cost = 0.0
        """The cost of the steps that the ended jobs trained."""
        self._print_line, self._lock = print_line, threading.Lock()
        self._remove_progress_files()

    @contextmanager
    def print_periodically(self) -> Iterator[None]:
        """Print `describe_progress` from a thread until the context exits, since an executor blocks its caller."""
        start_time, is_stopped = time.monotonic(), threading.Event()

        def print_lines() -> None:
            interval_s: float = MIN_INTERVAL_S
            while not is_stopped.wait(interval_s):
                elapsed_s = time.monotonic() - start_time
                interval_s = min(max(INTERVAL_FRACTION * elapsed_s, MIN_INTERVAL_S), MAX_INTERVAL_S)
                with self._lock, suppress(OSError):  # The main thread handles a closed output.
                    if self._pending_costs:
                        self._print_line(self.describe_progress(elapsed_s))

        thread = threading.Thread(target=print_lines, daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_stopped.set()
            thread.join()
            self._remove_progress_files()

    def finish_job(self, job_file: Path, outcome: str, has_failed: bool) -> None:
        """Record that the job of ``job_file`` has ended, and print its ``outcome``."""
        path = get_progress_path(job_file)
        with self._lock:
            cost = self._pending_costs.pop(job_file)
            if progress := JobProgress.from_file(path):
                self._trained_cost += cost * ((progress.completed if has_failed else 1) - progress.skipped)
            path.unlink(missing_ok=True)
            ended_count = self._job_count - len(self._pending_costs)
            self._print_line(f"[{ended_count}/{self._job_count}] {job_file.stem}: {outcome}")

    def describe_progress(self, elapsed_s: float) -> str:
        """Return a line with the completed percentage, the time left at the rate so far, and the running jobs."""
        trained_cost, remaining_cost, running_jobs = self._trained_cost, 0.0, []
        for job_file, cost in self._pending_costs.items():
            if progress := JobProgress.from_file(get_progress_path(job_file)):
                running_jobs.append(f"{job_file.stem} {progress.completed:.0%}")
            completed, skipped = progress or JobProgress()
            trained_cost += cost * (completed - skipped)
            remaining_cost += cost * max(1 - completed, 0)
        line = f"{1 - remaining_cost / self._total_cost:.0%} trained after {_format_duration(elapsed_s)}"
        if trained_cost > 0 and (remaining_s := elapsed_s * remaining_cost / trained_cost) >= 1:
            line += f", about {_format_duration(remaining_s)} left"
        if len(running_jobs) > MAX_LISTED_JOBS:
            running_jobs[MAX_LISTED_JOBS:] = [f"and {len(running_jobs) - MAX_LISTED_JOBS} more"]
        return f"{line}; running: {', '.join(running_jobs)}" if running_jobs else line

    def _remove_progress_files(self) -> None:
        for job_file in self._pending_costs:
            get_progress_path(job_file).unlink(missing_ok=True)


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 100 * 60 else f"{seconds / 3600:.1f} h"
