"""Validate an experiment or a sweep file without training, and show its components, splits and channel capacity."""

from argparse import ArgumentParser, Namespace

import emergent
from emergent.cli import add_experiment_arguments


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of ``emergent check``."""
    add_experiment_arguments(parser)


def main(options: Namespace) -> None:
    """Print the description that `emergent.check` returns."""
    print(emergent.check(options.experiment, options.overrides))
