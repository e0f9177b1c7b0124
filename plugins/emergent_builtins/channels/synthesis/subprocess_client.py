"""The client of a long-lived synthesiser subprocess. A crash or a timeout raises an error, and never gives silence."""

import os
import select
import signal
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, NoReturn

from emergent import DependencyError


class VoiceProcess:
    """A subprocess that receives request lines on stdin, and replies on stdout.

    Args:
        name: The program's name, for error messages.
        command: The executable and its arguments.
        timeout_s: Seconds without any progress after which a read fails.

    Attributes:
        close: Call it to kill the subprocess. It is also called on garbage collection.
    """

    def __init__(self, name: str, command: Sequence[str], timeout_s: float) -> None:
        self.name, self.timeout_s = name, timeout_s
        self._stderr_file = tempfile.TemporaryFile()  # noqa: SIM115
        # A new session shields it from Ctrl-C while the run saves a checkpoint. It exits when its stdin closes.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr_file,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(self._input, False)
        self._unsent, self._received = bytearray(), bytearray()
        self.close = weakref.finalize(self, _kill_process, self._process, self._stderr_file)

    @property
    def pid(self) -> int:
        """The process ID."""
        return self._process.pid

    def send(self, line: str) -> None:
        """Queue a request. It is written while replies are read, so that neither pipe can fill and block."""
        self._unsent += os.fsencode(line) + b"\n"

    def read(self, size: int) -> bytes:
        """Return the next ``size`` bytes of output. Raise `DependencyError` on a crash or a timeout."""
        while len(self._received) < size:
            self._poll_pipes()
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    def read_line(self) -> str:
        """Return the next line of output, stripped. Raise `DependencyError` on a crash or a timeout."""
        while b"\n" not in self._received:
            self._poll_pipes()
        return self.read(self._received.index(b"\n") + 1).decode(errors="replace").strip()

    def read_stderr(self) -> str:
        """Return what the process wrote to stderr since the last call, as one line."""
        self._stderr_file.seek(0)
        text = self._stderr_file.read().decode(errors="replace")
        self._stderr_file.seek(0)
        self._stderr_file.truncate()
        return " ".join(text.split())

    def _poll_pipes(self) -> None:
        """Wait until a pipe is ready, and then read available output or write queued requests."""
        if not self.close.alive:
            raise DependencyError(f"{self.name} has stopped. Repeat the command to resume.")
        poll = select.poll()
        poll.register(self._output, select.POLLIN)
        if self._unsent:
            poll.register(self._input, select.POLLOUT)
        ready = dict(poll.poll(1000 * self.timeout_s))
        if not ready:
            self._close_and_raise(f"did not reply within timeout_s={self.timeout_s:g}")
        if self._output in ready:
            if not (data := os.read(self._output, 1 << 20)):
                self._close_and_raise("crashed")
            self._received += data
        else:
            try:
                del self._unsent[: os.write(self._input, self._unsent)]
            except BrokenPipeError:
                self._close_and_raise("crashed")

    def _close_and_raise(self, problem: str) -> NoReturn:
        stderr = self.read_stderr()[-200:]
        self.close()
        self._received.clear()
        details = f" ({stderr})" if stderr else ""
        raise DependencyError(f"{self.name} {problem}{details}. Repeat the command to resume.")


def _kill_process(process: subprocess.Popen[bytes], stderr_file: IO[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for stream in filter(None, (process.stdin, process.stdout, stderr_file)):
        stream.close()
