"""Run the sweep that reproduces a paper, and compare its results with the published values."""

from argparse import ArgumentParser, Namespace

from emergent.cli import sweep


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of ``emergent reproduce``, which are those of ``emergent sweep``."""
    sweep.add_arguments(parser, "PAPER", "a study from `emergent plugins list sweep`, such as graph")


def main(options: Namespace) -> int:
    """Run the study as a sweep, and return the exit status."""
    return sweep.main(options)
