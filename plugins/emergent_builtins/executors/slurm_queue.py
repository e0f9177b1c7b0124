"""Queries and cancels the Slurm jobs of one name. Unlike submitit, this needs no accounting database."""

import getpass
import re
import subprocess
from dataclasses import dataclass

FINAL_STATES = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
"""In any other state, such as SUSPENDED, a job may still continue."""
HELD_STATES = {"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
DEFAULT_ARRAY_SIZE = 1000


@dataclass(frozen=True)
class SlurmQueue:
    """The current user's Slurm jobs that are named ``job_name``."""

    job_name: str
    cluster: str | None = None
    """The cluster that the jobs were submitted to, if it is not the default one."""

    def list_unfinished(self) -> dict[str, str | None] | None:
        """Return, by job ID such as 17_3, Slurm's reason for holding each unfinished job, or None if it is not held.

        The result is None if Slurm does not respond, as happens on a busy cluster.
        """
        options = ["--all", "--array", "--states=all", "--noheader", "--format=%i|%T|%Q|%r"]
        listing = self._run_command("squeue", *self._filters, *options)
        if listing is None:
            return None
        # With --clusters, the listing may start with a line "CLUSTER: NAME".
        rows = (line.split("|", 3) for line in listing.splitlines() if "|" in line)
        return {
            job_id: reason if state in HELD_STATES or (state, priority) == ("PENDING", "0") else None
            for job_id, state, priority, reason in rows
            if state not in FINAL_STATES
        }

    def cancel(self, *job_ids: str) -> None:
        """Cancel the jobs with these IDs, or by default all."""
        self._run_command("scancel", *(job_ids or self._filters))

    def get_max_array_size(self) -> int:
        """Return the lower of the cluster's MaxArraySize and the max_array_tasks of its SchedulerParameters."""
        config = self._run_command("scontrol", "show", "config") or ""
        limits = re.findall(r"(?:^MaxArraySize *= *|\bmax_array_tasks=)(\d+)", config, re.MULTILINE)
        return max(min(map(int, limits), default=DEFAULT_ARRAY_SIZE), 1)

    @property
    def _filters(self) -> list[str]:
        return [f"--user={getpass.getuser()}", f"--name={self.job_name}"]

    def _run_command(self, program: str, *arguments: str) -> str | None:
        """Return the standard output, or None if the exit status is not 0."""
        options = [f"--clusters={self.cluster}"] if self.cluster else []
        process = subprocess.run([program, *options, *arguments], stdout=subprocess.PIPE, text=True)
        return None if process.returncode else process.stdout
