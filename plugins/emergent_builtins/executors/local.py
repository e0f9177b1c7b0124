"""Runs a sweep's jobs as processes on this host, and distributes those that need a GPU over its GPUs."""

import math
import os
from collections.abc import Generator, Sequence

from pydantic import Field

from emergent import Config, DependencyError, Executor, Job, Worker, cores

CUDA_OVERHEAD_BYTES = 2**30
"""The GPU memory that the CUDA context and libraries occupy in each process."""


class LocalConfig(Config):
    """Settings of `Local`."""

    workers: int | None = Field(None, ge=1, le=4096)
    """The maximum number of concurrent jobs. The default is the number of CPU cores divided by the sweep's threads.
    A GPU runs only as many as fit in its memory."""

    def get_worker_count(self, threads: int) -> int:
        """Return ``workers``, or its default for jobs of ``threads`` CPU threads each."""
        return self.workers or max(cores() // threads, 1)


class Local(Executor):
    """The ``local`` executor. Each slot has a worker process, which imports torch once and forks a process per job."""

    config: LocalConfig

    def places(self, threads: int, gpu: bool) -> int:
        """Return the number of workers, which for GPU jobs is limited to the number of GPUs."""
        worker_count = self.config.get_worker_count(threads)
        return min(worker_count, len(_get_gpu_memory())) if gpu else worker_count

    def jobs_per_gpu(self, threads: int) -> int:
        """Return the number of workers per GPU, rounded up."""
        return math.ceil(self.config.get_worker_count(threads) / len(_get_gpu_memory()))

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[Job, int]]:
        """Start ``jobs`` in order as slots become free, and yield each with its exit status as it ends."""
        gpu_memory = _get_gpu_memory() if any(job.gpu for job in jobs) else {}
        # Otherwise a job may select its GPU by index, so every GPU must stay visible.
        pins_gpus = all(job.gpu for job in jobs)
        threads = jobs[0].threads
        worker_count = self.config.get_worker_count(threads)
        if pins_gpus:
            gpu_by_slot = (list(gpu_memory) * self.jobs_per_gpu(threads))[:worker_count]
        else:
            gpu_by_slot = [next(iter(gpu_memory), "")] * worker_count
        workers: dict[int, Worker] = {}
        running_jobs: dict[int, Job] = {}
        pending_jobs = list(reversed(jobs))

        def spawn_worker(gpu: str) -> Worker:
            return Worker(jobs[0].environment() | ({"CUDA_VISIBLE_DEVICES": gpu} if pins_gpus else {}))

        def has_memory_for(job: Job, gpu: str) -> bool:
            """Return whether ``job`` may start on ``gpu``. An idle GPU accepts a job of any size."""
            other_jobs = [other for slot, other in running_jobs.items() if gpu_by_slot[slot] == gpu and other.gpu]
            required_bytes = sum(gpu_job.gpu_bytes + CUDA_OVERHEAD_BYTES for gpu_job in [job, *other_jobs])
            return not job.gpu or not other_jobs or required_bytes <= gpu_memory[gpu]

        try:
            while pending_jobs or running_jobs:
                for slot, gpu in enumerate(gpu_by_slot):
                    if pending_jobs and slot not in running_jobs and has_memory_for(pending_jobs[-1], gpu):
                        if slot not in workers or not workers[slot].alive:
                            workers[slot] = spawn_worker(gpu)
                        running_jobs[slot] = pending_jobs.pop()
                        workers[slot].start(running_jobs[slot])
                slot_by_worker = {workers[slot]: slot for slot in running_jobs}
                worker, status = Worker.first_done(list(slot_by_worker))
                yield running_jobs.pop(slot_by_worker[worker]), status
        finally:
            for worker in workers.values():
                worker.stop()
            for worker in workers.values():
                worker.wait()


def _get_gpu_memory() -> dict[str, int]:
    """Return the total memory of each visible GPU in bytes, by its identifier in CUDA_VISIBLE_DEVICES."""
    import torch

    gpu_count = torch.cuda.device_count()
    if not gpu_count:
        raise DependencyError(
            "device='cuda' requires a GPU, and this host has none; use --set device=cpu, or another executor",
            "device",
        )
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    identifiers = visible_devices.split(",")[:gpu_count] if visible_devices else map(str, range(gpu_count))
    return {name: torch.cuda.get_device_properties(index).total_memory for index, name in enumerate(identifiers)}
