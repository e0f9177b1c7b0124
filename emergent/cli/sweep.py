"""Run a grid of settings and seeds. Repeat the command to skip finished cells and resume the others."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

import emergent
from emergent.cli import add_overrides_argument


def add_arguments(
    parser: ArgumentParser, source_metavar: str = "FILE", source_help: str = "a sweep file, in TOML"
) -> None:
    """Add the arguments of ``emergent sweep``."""
    parser.add_argument("source", metavar=source_metavar, help=source_help)
    parser.add_argument("--out", required=True, metavar="DIR", help="the sweep directory")
    parser.add_argument("--quick", action="store_true", help="run the reduced sweep that the [quick] section defines")
    add_overrides_argument(parser)


def main(options: Namespace) -> int:
    """Run the sweep and write its report. Return 1 if a cell or a job failed, or else 0."""
    print_line = partial(print, flush=True)
    sweep = emergent.sweep(options.source, options.out, options.overrides, quick=options.quick, tell=print_line)
    for name, text in sweep.info["provenance"].items():
        print(f"{name[:1].upper()}{name[1:]}: {text}")
    print(f"Tables: {sweep.path}/summary.csv, .md and .tex")
    if (claims_path := sweep.path / "claims.csv").exists():
        print(f"Claims: {claims_path}")
    print(f"Report: {emergent.report(sweep, export=['md', 'tex'], tell=print)}")
    for name, log in sweep.failed.items():
        lines = [f"error: the cell {name} did not finish; its log is {log}", *_read_error_lines(log, name)]
        print("\n    ".join(lines), file=sys.stderr)
    for log in sweep.failed_jobs:
        if log not in sweep.failed.values():
            print(f"error: a job failed after its cells had finished; its log is {log}", file=sys.stderr)
    return 1 if sweep.failed or sweep.failed_jobs else 0


def _read_error_lines(log: Path, cell_name: str) -> list[str]:
    """Return the latest error that ``log`` has for the cell, or else the last three lines of ``log``."""
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    cell_errors = [line for line in lines if line.startswith(f"error in {cell_name}: ")]
    return cell_errors[-1:] or lines[-3:]
