"""Train a finished run for more steps, in its own directory. Repeat the command to resume."""

from argparse import ArgumentParser, Namespace

import emergent
from emergent.cli import add_overrides_argument


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of ``emergent extend``."""
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument("--steps", type=int, required=True, metavar="N", help="the number of additional steps")
    add_overrides_argument(parser)
    parser.add_argument("--no-report", dest="report", action="store_false", help="do not write report.html")


def main(options: Namespace) -> None:
    """Extend the run, print its results and write its report."""
    from emergent.cli.display import show_run
    from emergent.runs.api import pending_extension

    hooks = [emergent.create("hook", "progress")]
    with pending_extension(options.run, options.steps, options.overrides, hooks) as run:
        show_run(run)
        if options.report:
            print(f"Report: {emergent.report(run)}")
