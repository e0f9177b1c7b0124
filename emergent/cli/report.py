"""Write the report of a run or a sweep, or compare several runs, as one HTML file that works offline."""

from argparse import ArgumentParser, Namespace

import emergent
from emergent.base.errors import UnusedKeyError
from emergent.cli import add_overrides_argument


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of ``emergent report``."""
    parser.add_argument(
        "directories", nargs="+", metavar="DIR", help="a run or sweep directory, or several run directories"
    )
    add_overrides_argument(parser)
    parser.add_argument(
        "--out", metavar="FILE", help="the output file (default: DIR/report.html, or comparison.html for several runs)"
    )
    parser.add_argument(
        "--export",
        action="append",
        default=[],
        choices=["pdf", "svg", "wav", "md", "tex"],
        help="also save the figures, audio or tables in this format, in export/ beside the report; may be repeated",
    )
    parser.add_argument(
        "--quiz",
        action="store_true",
        help="write DIR/quiz.html instead, which teaches a person some words and tests them; see --set quiz.taught=N",
    )


def main(options: Namespace) -> None:
    """Write the report or the quiz, and print its path. Overrides under ``quiz.`` configure the quiz."""
    from emergent.config.loader import parse_override
    from emergent.reporting.page import open_run_or_sweep

    quiz_settings, run_overrides = {}, []
    for override in options.overrides:
        key, value = parse_override(override)
        if key.startswith("quiz."):
            quiz_settings[key.removeprefix("quiz.")] = value
        else:
            run_overrides.append(override)
    if quiz_settings and not options.quiz:
        key = f"quiz.{min(quiz_settings)}"
        raise UnusedKeyError(f"{key} has no effect on a report; add --quiz, or remove the setting", key)
    subjects = [open_run_or_sweep(directory, run_overrides) for directory in options.directories]
    quiz = quiz_settings if options.quiz else False
    export_lines: list[str] = []
    try:
        path = emergent.report(subjects, options.out, export=options.export, quiz=quiz, tell=export_lines.append)
    finally:  # If one export fails, the others have still been written.
        for line in export_lines:
            print(line)
    if options.export and not export_lines:
        print(f"Exported nothing: this report has no content in the format {' or '.join(options.export)}")
    print(f"{'Quiz' if options.quiz else 'Report'}: {path}")
