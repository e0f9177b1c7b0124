"""Download a public corpus of room impulse responses or noise."""

import shlex
from argparse import ArgumentParser, Namespace

import emergent


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of ``emergent data``."""
    parser.add_argument("action", choices=["fetch"])
    parser.add_argument("name", metavar="NAME", help="air, clotho, or the name of a corpus plugin")
    parser.add_argument("--out", metavar="DIR", help="the output directory (default: corpora/NAME)")
    parser.add_argument("--mirror", metavar="URL", help="another base URL that serves the same archives")


def main(options: Namespace) -> None:
    """Download the corpus, and print the override that selects it."""
    settings = {"mirror": options.mirror} if options.mirror else {}
    for key, path in emergent.fetch(options.name, options.out, **settings).items():
        print(f"Ready. To use it, add to a command: --set {shlex.quote(f'{key}={path}')}")
