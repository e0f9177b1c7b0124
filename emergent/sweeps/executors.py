"""The `Executor` interface, and the `Job` that an executor runs."""

import os
import subprocess
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

from emergent.base.plugin import Plugin

PARENT_PIPE_VARIABLE = "EMERGENT_PARENT_PIPE"
"""Set for a job whose standard input is a pipe from its parent. The job stops when the pipe is closed."""


@dataclass(frozen=True)
class Job:
    """A process that runs one cell of a sweep, or one pack of cells. Running a job again resumes it."""

    command: list[str]
    """The program and its arguments."""
    folder: Path
    """The working directory of the process."""
    log: Path
    """The file to which its standard output and standard error are appended."""
    threads: int
    """The number of CPU threads that it uses."""
    cells: int = 1
    """The number of cells that it runs."""
    gpu: bool = False
    """Whether it needs a GPU, and does not name a particular one."""
    gpu_bytes: int = 0
    """A conservative estimate of the GPU memory that all of its runs need together."""
    host_bytes: int = 0
    """The host memory that its runs occupy, on whichever device they train."""

    def environment(self) -> dict[str, str]:
        """Return the environment variables of the job's process."""
        environment = {
            "OMP_WAIT_POLICY": "passive",  # Idle OpenMP threads spin by default, on cores that other jobs need.
            **os.environ,
            "OMP_NUM_THREADS": str(self.threads),
            PARENT_PIPE_VARIABLE: "1",
        }
        # Dask's nanny sets this. glibc then returns freed tensors to the kernel, and each step faults them in again.
        environment.pop("MALLOC_TRIM_THRESHOLD_", None)
        return environment

    def start(self) -> subprocess.Popen[bytes]:
        """Start the job's process and return it. The job saves a checkpoint and stops if its ``stdin`` is closed."""
        with self.log.open("ab") as log:
            return subprocess.Popen(
                self.command, cwd=self.folder, env=self.environment(), stdin=subprocess.PIPE, stdout=log, stderr=log
            )

    def __call__(self) -> int:
        """Run the job and return its exit status. If the call is interrupted, the job saves a checkpoint and stops."""
        with self.start() as process:
            try:
                return process.wait()
            finally:
                process.terminate()


class Executor(Plugin):
    """Base class of the plugins that run a sweep's jobs, on this host or on a cluster."""

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[Job, int]]:
        """Run ``jobs``, and yield each with its exit status as it ends.

        If the generator is closed early, it must stop the remaining jobs.
        """
        raise NotImplementedError

    def places(self, threads: int, gpu: bool) -> int:
        """Return the number of slots: the minimum number of jobs that keeps all workers or GPUs busy.

        Cells that could share one pack are split into at least this many jobs.

        Args:
            threads: The number of CPU threads per job.
            gpu: Whether the jobs need a GPU.
        """
        return 1

    def jobs_per_gpu(self, threads: int) -> int:
        """Return the maximum number of jobs, of ``threads`` CPU threads each, that run on one GPU at a time."""
        return 1
