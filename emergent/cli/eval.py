"""Evaluate the trained agents of a run under other conditions."""

from argparse import ArgumentParser, Namespace

import emergent
from emergent.cli import add_overrides_argument


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of ``emergent eval``."""
    parser.add_argument("run", metavar="RUN", help="a run directory")
    add_overrides_argument(parser)
    parser.add_argument("--stage", metavar="NAME", help="evaluate the agents of this stage (default: the last stage)")
    parser.add_argument("--out", metavar="DIR", help="the output directory (default: a new one in RUN/evaluations/)")
    parser.add_argument("--rounds", action="store_true", help="also export every round as CSV")


def main(options: Namespace) -> None:
    """Evaluate the run, and print its results."""
    from emergent.cli.display import show_results

    hooks = [emergent.create("hook", "progress")]
    if options.rounds:
        hooks.append(emergent.create("hook", "rounds"))
    run = emergent.Run(options.run)
    results = run.evaluate(options.overrides, stage=options.stage, out=options.out, hooks=hooks)
    show_results(results, results.folder.read_json("evaluation.json")["provenance"])
    print(f"Every metric: {results.path / 'results.csv'}")
