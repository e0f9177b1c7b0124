"""Times EGG's compo_vs_generalization, which runs from a checkout in a subprocess."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

AGENT_FLAGS = "--sender_cell=gru --receiver_cell=gru --sender_emb=5 --receiver_emb=30 --n_epochs=1000000"
PAPER_GAME_FLAGS = "--n_attributes=4 --n_values=5 --vocab_size=5 --max_len=5 --sender_hidden=256 --receiver_hidden=256"
TRAIN_MEANING_COUNT = 231
ENTRY_SCRIPT = """
import functools, sys
from egg.zoo.compo_vs_generalization import train
train.EarlyStopperAccuracy = functools.partial(train.EarlyStopperAccuracy, field_name="acc_or")
Evaluator = train.Evaluator
train.Evaluator = lambda sets, *rest, **more: Evaluator([s for s in sets if s[0] == "uniform holdout"], *rest, **more)
train.main(sys.argv[1:])
"""
"""EGG's program, with early stopping on the accuracy per attribute, as in emergent. It skips the test set with zeros,
which crashes at some batch sizes."""


@dataclass
class EggRunner:
    """Runs EGG from the directory ``checkout`` on ``device``, and kills it after ``timeout_s`` seconds."""

    checkout: Path
    device: str
    timeout_s: float = 300

    def iter_records(self, flags: str) -> Iterator[tuple[float, dict[str, Any]]]:
        """Yield the elapsed seconds and the parsed JSON of each record that EGG prints before the timeout."""
        command = [sys.executable, "-u", "-c", ENTRY_SCRIPT, *AGENT_FLAGS.split(), *flags.split()]
        if self.device == "cpu":
            command.append("--no_cuda")
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=self.checkout, stdout=subprocess.PIPE, text=True) as process:
            timer = threading.Timer(self.timeout_s, process.kill)
            timer.start()
            try:
                for line in process.stdout or ():
                    if line.startswith("{"):
                        yield time.perf_counter() - start, json.loads(line)
            finally:
                timer.cancel()
                process.kill()
        if time.perf_counter() - start < self.timeout_s:
            raise SystemExit("EGG exited before the timeout; see its error above")

    def measure_time_to_target(self, flags: str) -> tuple[float, float]:
        """Return the seconds to 0.99 training accuracy, with evaluation, and the held-out accuracy.

        After a timeout, they are infinity and NaN.
        """
        for seconds, record in self.iter_records(f"{flags} --early_stopping_thr=0.99"):
            if "uniform holdout" in record:
                return seconds, record["uniform holdout"]["acc_or"]
        return float("inf"), float("nan")

    def measure_throughput(self, batch_size: int, seconds: float) -> float:
        """Return the training rounds per second, measured for ``seconds`` after the first epoch.

        An epoch is three batches of 5,120, to within a few rounds.
        """
        data_scaler, epoch_times = 66, []
        flags = f"{PAPER_GAME_FLAGS} --batch_size={batch_size} --data_scaler={data_scaler} --sender_entropy_coeff=0.5"
        for elapsed, record in self.iter_records(flags):
            if record.get("mode") == "test":
                epoch_times.append(elapsed)
            if epoch_times and elapsed - epoch_times[0] > seconds:
                break
        return TRAIN_MEANING_COUNT * data_scaler * (len(epoch_times) - 1) / (epoch_times[-1] - epoch_times[0])
