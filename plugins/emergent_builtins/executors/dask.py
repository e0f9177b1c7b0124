"""Runs a sweep's jobs on a Dask cluster. Its workers must share this host's files and Python environment.

It requires the dask extra.
"""

import asyncio
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any

import psutil
from pydantic import Field

from emergent import DependencyError, Executor, Job
from emergent_builtins.executors.local import LocalConfig


class DaskConfig(LocalConfig):
    """Settings of `Dask`."""

    workers: int | None = Field(None, ge=1, le=4096)
    """The maximum number of concurrent jobs. The default is one per thread of the cluster or, without a scheduler,
    the number of CPU cores divided by the sweep's threads."""
    scheduler: str = ""
    """The address of the scheduler. If empty, a cluster is started on this host's loopback interface."""


class Dask(Executor):
    """The ``dask`` executor. Each job is a Dask task that starts a subprocess and waits for it."""

    config: DaskConfig

    def build(self) -> None:
        """Import Dask, or raise `DependencyError` if it is not installed."""
        try:
            import distributed
        except ImportError:
            raise DependencyError("Dask is not installed; run: pip install distributed", "type") from None
        self.distributed = distributed

    def places(self, threads: int, gpu: bool) -> int:
        """Return ``workers`` if it is set. The default is one slot per Dask thread, or per Dask worker for GPU jobs."""
        if self.config.workers:
            return self.config.workers
        if not self.config.scheduler:
            return 1 if gpu else self.config.get_worker_count(threads)
        with self.distributed.Client(self.config.scheduler, set_as_default=False) as client:
            threads_by_worker = client.nthreads()
        return max(len(threads_by_worker) if gpu else sum(threads_by_worker.values()), 1)

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[Job, int]]:
        """Submit at most ``workers`` of ``jobs`` at a time, and yield each with its exit status as it ends."""
        pending_jobs = iter(jobs)
        jobs_by_future: dict[Any, Job] = {}
        with ExitStack() as stack:
            cluster = self.config.scheduler or stack.enter_context(self._start_local_cluster(jobs[0].threads))
            client = stack.enter_context(self.distributed.Client(cluster, set_as_default=False))
            completed_futures = self.distributed.as_completed(loop=client.loop)

            def submit_jobs(count: int) -> None:
                for job in islice(pending_jobs, count):
                    future = client.submit(job.__call__, pure=False)
                    jobs_by_future[future] = job
                    completed_futures.add(future)

            try:
                submit_jobs(self.config.workers or len(jobs))
                for future in completed_futures:
                    status = future.result() if future.status == "finished" else 1
                    yield jobs_by_future.pop(future), status
                    submit_jobs(1)
            finally:
                if jobs_by_future:
                    client.cancel(list(jobs_by_future))  # Cancel first, or a worker would start its next queued job.
                    commands_by_key = {future.key: job.command for future, job in jobs_by_future.items()}
                    client.run(_terminate_jobs, commands_by_key, on_error="ignore")

    def _start_local_cluster(self, threads: int) -> Any:
        """Start a cluster of threads, which suffice since each job is a subprocess.

        Worker processes would modify this process's environment variables, and could outlive it.
        """
        return self.distributed.LocalCluster(
            processes=False,
            n_workers=1,
            threads_per_worker=self.config.get_worker_count(threads),
            memory_limit=0,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        )


async def _terminate_jobs(commands_by_key: dict[str, list[str]], dask_worker: Any) -> None:
    """Send SIGTERM to the processes of the given tasks, so that they save and exit. This runs on each Dask worker.

    It polls until the tasks have ended, since a task that has just started has no process yet.
    """
    terminated_children = set()
    while active_commands := [commands_by_key[key] for key in set(dask_worker.active_keys) if key in commands_by_key]:
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child not in terminated_children and child.cmdline() in active_commands:
                    child.terminate()
                    terminated_children.add(child)
        await asyncio.sleep(0.1)
