"""Runs a sweep's jobs as Slurm job arrays, through submitit. It requires the slurm extra.

A job that is preempted or reaches its time limit saves a checkpoint, is requeued, and resumes.
"""

import os
import shutil
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from emergent import Config, ConfigError, DependencyError, Executor, Job, digest
from emergent_builtins.executors.slurm_queue import SlurmQueue

INTERRUPTED_STATUS = 130
DEFAULT_MEMORY_GB = 4
MEMORY_OPTIONS = {"mem", "mem_per_cpu", "mem_per_gpu"}
CPU_OPTIONS = {"cpus_per_task", "cpus_per_gpu"}
MAX_POLL_INTERVAL_S = 30
HOLD_TIMEOUT_S = 600
"""A job that stays held for this long is cancelled, and counts as failed."""
CLIENT_VARIABLE_PREFIXES = ("SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS", "SBATCH_")
"""The user's configuration of Slurm's commands. Slurm's other variables describe the enclosing allocation."""


class SlurmConfig(Config):
    """Settings of `Slurm`."""

    minutes: int = Field(240, ge=3)
    """The time limit of each job, in minutes."""
    memory_gb: float | None = Field(None, gt=0)
    """The memory of each job, in GiB. Unless the options request memory, the default is 4 plus the host memory that
    the runs of a pack occupy."""
    workers: int = Field(256, ge=1)
    """The maximum number of concurrent jobs, over all arrays."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Further Slurm parameters for submitit, such as partition, account or gpus_per_node."""


class RequeueableJob:
    """The callable that submitit runs on a node. It is requeued after preemption or a timeout."""

    def __init__(self, job: Job) -> None:
        # Slurm sends its warning, SIGUSR2, to every process. The job must ignore it, and save on the SIGTERM after it.
        self.job = replace(job, command=["sh", "-c", 'trap "" USR2; exec "$@"', "sh", *job.command])

    def __call__(self) -> int:
        """Run the job and return its exit status."""
        status = self.job()
        if status == INTERRUPTED_STATUS:
            time.sleep(300)  # Wait to be killed. A result would mark the job as ended, though Slurm may requeue it.
        return status

    def checkpoint(self) -> Any:
        """Return the callable to resubmit. submitit requeues only callables that have this method."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


class Slurm(Executor):
    """The ``slurm`` executor. It must run on a host that has ``sbatch``, such as a login node."""

    config: SlurmConfig

    def build(self) -> None:
        """Import submitit and validate ``options``.

        Raises:
            DependencyError: submitit or ``sbatch`` is missing.
            ConfigError: An option is malformed, or conflicts with a setting.
        """
        try:
            import submitit
        except ImportError:
            raise DependencyError("submitit is not installed; run: pip install submitit", "type") from None
        if not shutil.which("sbatch"):
            raise DependencyError("sbatch is not on the PATH; run the sweep on a Slurm login node", "type")
        self.submitit = submitit
        self._validate_options()

    def places(self, threads: int, gpu: bool) -> int:
        """Return ``workers``, or 1 for GPU jobs unless ``workers`` is set explicitly.

        One GPU trains a large pack almost as fast as a small one, so further GPUs are used only on request.
        """
        return 1 if gpu and "workers" not in self.config.model_fields_set else self.config.workers

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[Job, int]]:
        """Cancel the jobs that an earlier call left, submit ``jobs``, and yield each with its exit status as it ends.

        Raises:
            DependencyError: Slurm rejected an array. The earlier arrays are cancelled.
        """
        # The job name identifies this sweep's jobs, even after the process that submitted them was killed.
        log_directory = jobs[0].log.parent.resolve()
        job_name = f"{self._get_user_options().get('job_name', 'emergent')}-{digest(str(log_directory))[:8]}"
        queue = SlurmQueue(job_name, self._get_cluster())
        queue.cancel()
        try:
            yield from _poll_jobs(self._submit_arrays(jobs, queue), queue)
        except BaseException:
            queue.cancel()
            raise

    def _get_user_options(self) -> dict[str, Any]:
        """Return ``options`` merged with its ``additional_parameters``, with underscores in all keys."""
        options = self.config.options
        return _normalize_keys(options | options.get("additional_parameters", {}))

    def _get_cluster(self) -> str | None:
        """Return the cluster that sbatch is told to submit to. Its environment overrides the options in a script."""
        options = self._get_user_options()
        cluster = os.environ.get("SBATCH_CLUSTERS") or options.get("clusters") or options.get("cluster")
        return str(cluster) if cluster else None

    def _validate_options(self) -> None:
        options, explicit_fields = self._get_user_options(), self.config.model_fields_set
        if "memory_gb" in explicit_fields and (memory_keys := MEMORY_OPTIONS & set(options)):
            key = min(memory_keys)
            raise ConfigError(
                f"{self.config.memory_gb} conflicts with options.{key}={options[key]!r}; remove one of them",
                "memory_gb",
            )
        if "time" in options and ("minutes" in explicit_fields or not isinstance(options["time"], int)):
            raise ConfigError(
                f"must be an integer and not be combined with minutes, got {options['time']!r}; "
                "remove it, and set executor.minutes",
                "options.time",
            )
        if "array_parallelism" in options:
            raise ConfigError(
                f"is controlled by the executor; remove it, and set executor.workers={options['array_parallelism']}",
                "options.array_parallelism",
            )
        for key in ("setup", "teardown", "srun_args"):
            value = self.config.options.get(key, [])
            if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
                raise ConfigError(f'must be a list of strings, got {value!r}; write it as ["..."]', f"options.{key}")
        cluster = self._get_cluster()
        if cluster and ("," in cluster or cluster == "all"):
            raise ConfigError(
                f"clusters must name one cluster, since job IDs are per cluster; got {cluster}", "options"
            )
        for key in ("nodes", "ntasks", "ntasks_per_node"):
            if options.get(key, 1) != 1:
                raise ConfigError(
                    f"must be 1, since a job is one process, got {options[key]!r}; "
                    "to run more jobs at a time, increase executor.workers",
                    f"options.{key}",
                )

    def _build_parameters(self, jobs: Sequence[Job]) -> dict[str, Any]:
        """Return the parameters for submitit: the user's options, and defaults for the resources that they omit."""
        config, options = self.config, self._get_user_options()
        defaults: dict[str, Any] = {"time": config.minutes, "array_parallelism": config.workers}
        if MEMORY_OPTIONS.isdisjoint(options):
            pack_gb = max(job.host_bytes if job.cells > 1 else 0 for job in jobs) / 2**30
            memory_gb = config.memory_gb or DEFAULT_MEMORY_GB + pack_gb
            defaults["mem"] = f"{round(1024 * memory_gb)}M"
        if CPU_OPTIONS.isdisjoint(options):
            defaults["cpus_per_task"] = jobs[0].threads
        return defaults | config.options

    def _submit_arrays(self, jobs: Sequence[Job], queue: SlurmQueue) -> dict[Any, Job]:
        """Submit ``jobs``, and return them by their submitit handle.

        Each array depends on the previous one, since Slurm limits concurrent jobs only within an array.
        """
        executor = self.submitit.SlurmExecutor(jobs[0].log.parent / "slurm", max_num_timeout=20)
        parameters, array_size = self._build_parameters(jobs), queue.get_max_array_size()
        sbatch_options = _normalize_keys(parameters.pop("additional_parameters", {}))
        sbatch_options["job_name"] = queue.job_name
        if "no_requeue" not in sbatch_options:  # With JobRequeue=0, Slurm requeues only the jobs that ask for it.
            sbatch_options["requeue"] = True
        client_variables = {key: value for key, value in os.environ.items() if key.startswith(CLIENT_VARIABLE_PREFIXES)}
        jobs_by_handle: dict[Any, Job] = {}
        try:
            for start in range(0, len(jobs), array_size):
                array_jobs = jobs[start : start + array_size]
                executor.update_parameters(**parameters, additional_parameters=sbatch_options)
                with self.submitit.helpers.clean_env():
                    os.environ.update(client_variables)
                    handles = executor.submit_array([RequeueableJob(job) for job in array_jobs])
                jobs_by_handle.update(zip(handles, array_jobs))
                sbatch_options["dependency"] = f"afterany:{handles[0].job_id.partition('_')[0]}"
        except (ValueError, self.submitit.core.utils.FailedJobError) as error:
            suffix = f" The {len(jobs_by_handle)} jobs that it had accepted are cancelled." if jobs_by_handle else ""
            raise DependencyError(f"executor: Slurm rejected the jobs: {error}{suffix}", "executor") from None
        return jobs_by_handle


def _normalize_keys(options: dict[str, Any]) -> dict[str, Any]:
    """Replace sbatch's hyphens in the keys by submitit's underscores."""
    return {key.replace("-", "_"): value for key, value in options.items()}


def _poll_jobs(jobs_by_handle: dict[Any, Job], queue: SlurmQueue) -> Iterator[tuple[Job, int]]:
    """Yield each job with its exit status as it ends, and remove it from ``jobs_by_handle``.

    A job without a result counts as failed only after two consecutive polls did not list it. After one, it may be
    between preemption and requeueing.
    """
    poll_interval_s = 1.0
    previously_unlisted: set[Any] = set()
    held_since: dict[str, float] = {}
    while jobs_by_handle:
        time.sleep(poll_interval_s)
        poll_interval_s = min(1.05 * poll_interval_s, MAX_POLL_INTERVAL_S)
        unfinished = queue.list_unfinished()
        if unfinished is None:
            continue

        hold_reasons = {job_id: reason for job_id, reason in unfinished.items() if reason}
        if hold_reasons and not held_since:
            first_id = min(hold_reasons)
            print(
                f"Slurm holds job {first_id} ({hold_reasons[first_id]}). Use `scontrol release`; "
                f"a job that is held for {HOLD_TIMEOUT_S} s is cancelled.",
                file=sys.stderr,
            )
        held_since = {job_id: held_since.get(job_id, time.monotonic()) for job_id in hold_reasons}
        for handle in list(jobs_by_handle):
            job_id = handle.job_id
            if job_id in held_since and time.monotonic() - held_since[job_id] >= HOLD_TIMEOUT_S:
                queue.cancel(job_id)
                job = jobs_by_handle.pop(handle)
                _append_to_log(job, f"Job {job_id} was cancelled, because Slurm held it: {hold_reasons[job_id]}")
                yield job, 1

        unlisted = [handle for handle in jobs_by_handle if handle.job_id not in unfinished]
        for handle in unlisted:
            if handle.paths.result_pickle.exists() and not handle.exception():
                yield jobs_by_handle.pop(handle), handle.result()
            elif handle in previously_unlisted:
                job = jobs_by_handle.pop(handle)
                _append_to_log(job, f"Slurm ended job {handle.job_id}; see {handle.paths.stderr}")
                yield job, 1
        previously_unlisted = set(unlisted)


def _append_to_log(job: Job, message: str) -> None:
    with job.log.open("a", encoding="utf-8") as log:
        print(message, file=log)
