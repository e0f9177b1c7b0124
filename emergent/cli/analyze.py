"""Compute language metrics from a table of meanings and messages."""

import json
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of ``emergent analyze``."""
    parser.add_argument("file", metavar="FILE", help="a CSV or JSON file, an EGG dump or log, or a run directory")
    column_options = {
        "--message": "the column of messages (default: message), or one column per position",
        "--meaning": "the columns of the meaning (default: all other columns), or none",
        "--by": "group the rows by these columns, such as a generation, and measure each group separately",
    }
    for option, help_text in column_options.items():
        parser.add_argument(option, action="append", metavar="COLUMN,...", help=help_text)
    parser.add_argument("--no-header", action="store_true", help="the table has no header; columns are numbered from 1")
    parser.add_argument(
        "--delimiter", metavar="D", help="the character between cells, tab or space (default: detected)"
    )
    parser.add_argument("--decimal", metavar="D", help="the decimal separator, . or , (default: detected)")
    parser.add_argument("--records", metavar="KEY", help="the key of a JSON file that has the rows, as in logs.test")
    parser.add_argument("--blank", metavar="VALUE", help="the value of an attribute's empty cells, such as absent")
    parser.add_argument(
        "--symbols",
        metavar="HOW",
        help="how to split a message into symbols: spaces, characters, or a separator such as -",
    )
    parser.add_argument("--eos", metavar="SYMBOL", help="the end-of-sequence symbol (0 in EGG), or none")
    parser.add_argument("--metric", action="append", metavar="NAME", help="compute only this metric; may be repeated")
    parser.add_argument(
        "--set",
        dest="overrides",
        action="append",
        default=[],
        metavar="METRIC.KEY=VALUE",
        help="override a setting of a metric, as in topsim.message_distance=hamming; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON object of values by metric, or one per group")
    parser.add_argument("--morphemes", metavar="CSV", help="also write a dictionary of the forms and their meanings")
    parser.add_argument(
        "--report",
        nargs="?",
        const="",
        metavar="HTML",
        help="also write an HTML report (default: NAME-report.html beside FILE)",
    )


def main(options: Namespace) -> None:
    """Analyze the file, and print each metric as text or as JSON."""
    from emergent.analysis.api import run_analysis, validate_morphemes_path
    from emergent.readers.languages.reader import LanguageReader
    from emergent.readers.table_format import TableFormat

    reader = LanguageReader(
        options.message,
        options.meaning,
        options.by,
        not options.no_header,
        options.symbols,
        options.eos,
        table_format=TableFormat(options.delimiter, options.decimal, options.records, options.blank),
    )
    validate_morphemes_path(options.morphemes, options.file)
    analysis = run_analysis(reader, options.file, None, _build_metric_configs(options))
    if options.morphemes is not None:
        entry_count = analysis.write_morphemes(options.morphemes)
        print(f"Morphemes: {options.morphemes} ({entry_count:,} rows)", file=sys.stderr if options.json else sys.stdout)
    if options.report is not None:
        input_path = Path(options.file).expanduser().resolve()
        report_path = analysis.report(options.report or input_path.with_name(f"{input_path.stem}-report.html"))
        print(f"Report: {report_path}", file=sys.stderr if options.json else sys.stdout)
    print(f"Read {analysis.summary()}", file=sys.stderr)
    if options.json:
        values_by_group = {group: _replace_undefined(values, group) for group, values in analysis.values.items()}
        print(json.dumps(values_by_group[""] if options.by is None else values_by_group, default=asdict))
        return
    for group, values in analysis.values.items():
        if options.by is not None:
            print(f"\n{analysis.by} = {group}")
        _print_values(values)


def _build_metric_configs(options: Namespace) -> dict[str, Any]:
    """Return the settings of each metric to compute, from ``--metric`` and ``--set``."""
    from emergent.base.defaults import DEFAULTS
    from emergent.base.errors import ConfigError
    from emergent.config.loader import parse_override

    configs: dict[str, Any] = {name: {} for name in options.metric or DEFAULTS["metrics"]}
    for key, value in map(parse_override, options.overrides):
        *section_names, field_name = key.removeprefix("metrics.").split(".")
        if not section_names:
            raise ConfigError(f"--set {key}: the key must be METRIC.SETTING, as in topsim.shuffles=0", key)
        section = configs
        for name in section_names:
            section = section.setdefault(name, {})
            if not isinstance(section, dict):
                raise ConfigError(f"--set {key}: {name} is also set to {section!r}; remove one of the two", key)
        section[field_name] = value
    return configs


def _replace_undefined(values: dict[str, Any], group: str) -> dict[str, Any]:
    """Return ``values`` with None for each `Undefined`, and print the reasons to the standard error."""
    from emergent.interfaces.records.metric_values import Undefined

    reasons = {name: value.reason for name, value in values.items() if isinstance(value, Undefined)}
    for name, reason in reasons.items():
        label = f"{group} {name}".strip()
        print(f"{label:<25} undefined: {reason}", file=sys.stderr)
    return values | dict.fromkeys(reasons)


def _print_values(values: dict[str, Any]) -> None:
    from emergent.interfaces.records.metric_values import Matrix, Undefined

    for name, value in values.items():
        if isinstance(value, Undefined):
            print(f"{name:<25} undefined: {value.reason}")
        elif isinstance(value, Matrix):
            print(f"{name}\n{value}")
        else:
            # Magnitudes below 1e-12 are rounding error. Adding 0 turns -0.0 into 0.0.
            print(f"{name:<25} {round(value, 12) + 0:.6g}")
