"""The command line: one module per command, and the arguments that several commands share."""

from argparse import ArgumentParser


def add_overrides_argument(parser: ArgumentParser) -> None:
    """Add the repeatable option ``--set``, which is parsed into the list ``overrides``."""
    parser.add_argument(
        "--set",
        dest="overrides",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a setting, as in --set channel.noise.snr_db=0; may be repeated",
    )


def add_experiment_arguments(parser: ArgumentParser) -> None:
    """Add the positional argument ``experiment`` and the option ``--set``."""
    parser.add_argument("experiment", metavar="EXPERIMENT", help="a TOML file, or the name of a preset")
    add_overrides_argument(parser)
