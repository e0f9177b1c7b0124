"""A fork server for jobs: it imports torch and the plugins once, and runs each job in a forked child process."""

# The fork server of `multiprocessing` cannot replace this one, for two reasons (tried on Python 3.14):
# - Its children import the caller's `__main__` again. A script that calls `emergent.sweep` without an
#   `if __name__ == "__main__"` guard then runs a second time, and fails with RuntimeError.
# - There is one server per process, and it keeps the environment and the preloaded modules of its first use. A second
#   worker or sweep would import torch with the first one's OMP_NUM_THREADS and CUDA_VISIBLE_DEVICES.

import atexit
import gc
import json
import os
import select
import signal
import subprocess
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from emergent.base.open_files import flush_open_files, freeze_objects
from emergent.sweeps.executors import Job

JOB_MODULE = "emergent.sweeps.job_process"
JOB_COMMAND = [sys.executable, "-P", "-m", JOB_MODULE]
"""-P keeps the working directory off ``sys.path``, so a user's file cannot shadow a library of the same name."""


class Worker:
    """A process that runs one job at a time, for use by an `Executor`.

    Call `start` to submit a job, and `first_done` to wait for it. After the last job, call `stop` and then `wait`.

    Args:
        environment: The environment variables of all its jobs, usually from `Job.environment`.

    Attributes:
        process: The worker's process. Each job is a child of it.
    """

    def __init__(self, environment: dict[str, str]) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        self.process = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self._requests, self._replies = self.process.stdin, self.process.stdout

    @property
    def alive(self) -> bool:
        """Whether the worker's process is running."""
        return self.process.poll() is None

    def start(self, job: Job) -> None:
        """Submit ``job`` and return immediately. The previous job must have ended."""
        request = json.dumps([job.command, str(job.folder), str(job.log)])
        with suppress(BrokenPipeError):  # The worker has died, which `first_done` reports as a failed job.
            os.write(self._requests.fileno(), f"{request}\n".encode())

    @staticmethod
    def first_done(workers: Sequence[Worker]) -> tuple[Worker, int]:
        """Wait until the job of one of ``workers`` ends, and return that worker and the job's exit status.

        If the worker itself has died, the status is nonzero.
        """
        readable, _, _ = select.select([worker._replies for worker in workers], [], [])
        worker = next(worker for worker in workers if worker._replies is readable[0])
        if reply := worker._replies.readline():
            return worker, int(reply)
        return worker, worker.process.wait() or 1

    def stop(self) -> None:
        """Ask the worker to exit, without waiting. A running job saves a checkpoint and stops."""
        self._requests.close()

    def wait(self) -> None:
        """Wait until the worker has exited. Call `stop` first."""
        self.process.wait()
        self._replies.close()


def _serve_requests() -> int:
    """Fork a child for each line of the standard input, and write its exit status to the standard output.

    Each child also returns from this function, with its job's status, so that its `atexit` handlers run.
    """
    gc.set_threshold(500_000)  # Imports create many objects that are never freed.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The job handles Ctrl-C, and the sweep then closes the request pipe.
    reply_descriptor = os.dup(1)
    os.dup2(2, 1)  # What an import prints must not be read as a reply.
    for line in sys.stdin:
        command, working_directory, log_path = json.loads(line)
        is_sweep_job = command[:-1] == JOB_COMMAND
        if is_sweep_job:
            _preload_modules(Path(command[-1]))
        child_pid = os.fork()
        if child_pid == 0:
            os.close(reply_descriptor)
            return _run_in_child(command, working_directory, log_path, is_sweep_job)
        _, wait_status = os.waitpid(child_pid, 0)
        with suppress(BrokenPipeError):
            os.write(reply_descriptor, b"%d\n" % os.waitstatus_to_exitcode(wait_status))
    return 0


def _preload_modules(job_file: Path) -> None:
    """Import torch and the job's registered plugins. Each job imports ``module:Class`` plugins itself."""
    # By default torch.cuda.is_available(), which a plugin may call on import, makes CUDA unusable after a fork.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    from emergent.sweeps.job_process import preload_dependencies

    with suppress(Exception):  # The job reports a plugin that fails to load.
        preload_dependencies(job_file)
    freeze_objects()


def _run_in_child(command: list[str], working_directory: str, log_path: str, is_sweep_job: bool) -> int:
    """Run a sweep's job in this process and return its status, or replace the process by any other ``command``."""
    try:
        os.chdir(working_directory)
        log_descriptor = os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        os.dup2(log_descriptor, 1)
        os.dup2(log_descriptor, 2)
        if not is_sweep_job:
            os.execvp(command[0], command)
        return sys.modules[JOB_MODULE].main(command[-1])
    except BaseException:
        traceback.print_exc()
        return 1


def _discard_native_stderr() -> None:
    """From now on, keep only what Python writes to the standard error stream.

    Frozen objects are never freed, so Triton's bindings would end each log with a report of leaks.
    """
    sys.stderr.flush()
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


if __name__ == "__main__":
    atexit.register(_discard_native_stderr)  # Handlers run in reverse order, so this is the last.
    atexit.register(flush_open_files)
    sys.exit(_serve_requests())
