"""Measures the CPU time and peak memory of commands, at default sizes and at sizes that the code was not tuned for.

Usage: python benchmarks/wide.py [WORD]   (only the rows whose label contains WORD)
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

RUN = "run --no-report --set threads=1"
SYMBOLS = f"{RUN} symbols.toml"
SHORT = "--set steps=100 --set evaluation.conditions=[]"
GRAPH = f"{RUN} graph/baseline --set steps=100 --set evaluation.splits=[test]"
COMMANDS = {
    "--help": "--help",
    "plugins list": "plugins list",
    "check quickstart, cold cache": "check quickstart",
    "check quickstart, warm cache": "check quickstart",
    "quickstart": f"{RUN} quickstart --out quick",
    "eval of quickstart": "eval quick",
    "report of quickstart": "report quick",
    "symbols 4 × 5, 100 steps": SYMBOLS,
    "symbols 4 × 5, 1,000 steps": f"{SYMBOLS} --set steps=1000",
    "symbols 2 × 100, 100 steps": f"{SYMBOLS} --set game.attributes=2 --set game.values=100",
    "symbols 6 × 10, 100 steps": f"{SYMBOLS} --set game.attributes=6 --set game.values=10",
    "100 symbols, length 20, 100 steps": f"{SYMBOLS} --set speaker.vocabulary=100 --set speaker.max_length=20",
    "graphs, 100 steps": GRAPH,
    "graphs with 100 distractors, 100 steps": f"{GRAPH} --set game.values=6 --set game.distractors=100",
    "graphs of 50 nodes, 100 steps": f"{GRAPH} --set game.attributes=49",
    "speech, L = 5, 600 steps": f"{RUN} acoustic/e2e {SHORT} --set steps=600",
    "speech, L = 8, 600 steps": f"{RUN} acoustic/e2e {SHORT} --set steps=600 --set speaker.max_length=8",
    "speech by Festival, 100 steps": f"{RUN} acoustic/e2e {SHORT} --set channel.voice.type=festival",
    "speech with PhoneRec, cold cache, 100 steps": f"{RUN} acoustic/phonerec {SHORT}",
    "3,000 noise files, cold cache": "check quickstart --set data.noise=noise",
    "3,000 noise files, warm cache": "check quickstart --set data.noise=noise",
    "analyze 3,000 messages": "analyze 3000.jsonl",
    "analyze 100,000 messages": "analyze 100000.jsonl",
}


def write_inputs() -> None:
    """Write the config, the noise files and the corpora that `COMMANDS` read to the working directory."""
    generator = np.random.default_rng(0)
    Path("symbols.toml").write_text("steps = 100\nspeaker.hidden = 256\nlistener.hidden = 256")
    Path("noise").mkdir()
    for index in range(3000):
        soundfile.write(f"noise/{index}.wav", 0.1 * generator.standard_normal(44_100), 44_100)
    for count in (3000, 100_000):
        meanings = generator.integers(10, size=(count, 6))
        messages = np.c_[meanings[:, :4], generator.integers(10, size=(count, 6))]
        pairs = zip(meanings.tolist(), messages.tolist())
        rows = ({"meaning": meaning, "message": message} for meaning, message in pairs)
        Path(f"{count}.jsonl").write_text("\n".join(map(json.dumps, rows)))


def main(label_filter: str = "") -> None:
    """Run each command whose label contains ``label_filter``, and print a Markdown table."""
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ |= {"EMERGENT_CACHE": f"{directory}/cache", "OMP_NUM_THREADS": "1"}
        write_inputs()
        print("| Command | Seconds | Peak MB |\n| --- | --- | --- |")
        for label, arguments in COMMANDS.items():
            if label_filter not in label:
                continue
            with Path("output").open("w") as output:
                command = [sys.executable, "-m", "emergent", *shlex.split(arguments)]
                _, status, usage = os.wait4(subprocess.Popen(command, stdout=output, stderr=output).pid, 0)
            if status:
                sys.exit(f"{label}: {Path('output').read_text()}")
            print(f"| {label} | {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1024:,.0f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
