"""The local executor's scheduling of GPU jobs. The GPUs are mocked, and the jobs are real processes."""

import sys
from pathlib import Path

import pytest

import emergent
from emergent_builtins.executors import local

GB = 2**30
PRINT_GPU_AND_TIMES = """
import os, time
start = time.time()
time.sleep(0.5)
print(os.environ["CUDA_VISIBLE_DEVICES"], start, time.time())
"""


@pytest.fixture(autouse=True)
def mock_two_gpus(monkeypatch):
    monkeypatch.setattr(local, "_get_gpu_memory", lambda: {"3": 10 * GB, "5": 10 * GB})


@pytest.mark.parametrize(("gigabytes", "max_concurrent_jobs"), [(4, 2), (5, 1), (50, 1)])
@pytest.mark.slow
def test_concurrent_jobs_on_a_gpu_fit_its_memory(gigabytes, max_concurrent_jobs):
    command, directory = [sys.executable, "-c", PRINT_GPU_AND_TIMES], Path.cwd()
    jobs = [
        emergent.Job(command, directory, directory / f"{index}.log", 1, gpu=True, gpu_bytes=gigabytes * GB)
        for index in range(6)
    ]
    completed_jobs = list(emergent.create("executor", {"type": "local", "workers": 8}).run(jobs))
    assert [status for _, status in completed_jobs] == [0] * 6
    spans = [tuple(map(float, job.log.read_text().split())) for job in jobs]
    assert {gpu for gpu, _, _ in spans} == {3, 5}
    for gpu, start, _ in spans:
        assert (
            sum(other_gpu == gpu and other_start <= start < other_end for other_gpu, other_start, other_end in spans)
            <= max_concurrent_jobs
        )


@pytest.mark.parametrize(("worker_count", "expected"), [(1, 1), (6, 3), (64, 32)])
def test_workers_are_divided_among_the_gpus(worker_count, expected):
    assert emergent.create("executor", {"type": "local", "workers": worker_count}).jobs_per_gpu(threads=1) == expected
