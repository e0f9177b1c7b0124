"""Train and evaluate an experiment. Repeat the command to resume."""

import gc
from argparse import ArgumentParser, Namespace

import emergent
from emergent.base.open_files import freeze_objects
from emergent.cli import add_experiment_arguments


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of ``emergent run``."""
    add_experiment_arguments(parser)
    parser.add_argument("--seed", type=int, metavar="N", help="override the experiment's seed")
    parser.add_argument("--out", metavar="DIR", help="the run directory (default: one in runs/)")
    parser.add_argument(
        "--share", metavar="DIR", help="a checkpoint directory; runs that share it train a common stage only once"
    )
    parser.add_argument("--no-report", dest="report", action="store_false", help="do not write report.html")


def main(options: Namespace) -> None:
    """Run the experiment, print its results and write its report."""
    from emergent.cli.display import show_run

    run_experiment = emergent.run  # This imports torch and the training code.
    freeze_objects()
    gc.set_threshold(2000)  # A plugin's reference cycles may hold tensors.
    hooks = [emergent.create("hook", "progress")]
    run = run_experiment(
        options.experiment, options.overrides, seed=options.seed, out=options.out, hooks=hooks, share=options.share
    )
    show_run(run)
    if options.report:
        print(f"Report: {emergent.report(run)}")
