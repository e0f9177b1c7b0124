"""List, describe, create or check plugins."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

import emergent
from emergent.base import registry
from emergent.base.errors import ConfigError, UnknownNameError, suggest
from emergent.cli import add_overrides_argument
from emergent.scaffold.generator import PRESET_SECTIONS, generate_package


def add_arguments(parser: ArgumentParser) -> None:
    """Add the subcommands of ``emergent plugins``. The docstring of each one's function is its help text."""
    subparsers = parser.add_subparsers(required=True, metavar="ACTION")

    def add_subcommand(name: str, action: Callable[[Namespace], None]) -> ArgumentParser:
        subparser = subparsers.add_parser(name, help=action.__doc__, description=action.__doc__)
        subparser.set_defaults(action=action)
        return subparser

    list_parser = add_subcommand("list", _list_plugins)
    list_parser.add_argument("kind", nargs="?", metavar="KIND", help="list only this kind, such as channel")

    show_parser = add_subcommand("show", _show_plugin)
    show_parser.add_argument("name", metavar="NAME", help="the name of an installed plugin")

    new_parser = add_subcommand("new", _create_package)
    new_parser.add_argument("kind", metavar="KIND", help=f"one of {', '.join(PRESET_SECTIONS)}")
    new_parser.add_argument("name", metavar="NAME", help="the name of the new plugin and of its preset")
    new_parser.add_argument("--out", metavar="DIR", help="the output directory (default: emergent-NAME)")

    check_parser = add_subcommand("check", _check_plugin)
    check_parser.add_argument("name", metavar="NAME", help="the name of an installed plugin, or module:Class")
    check_parser.add_argument("--kind", help="required for module:Class; by default, every kind that has the name")
    check_parser.add_argument("--experiment", help="the preset or file to test it in (default: a small built-in one)")
    add_overrides_argument(check_parser)

    add_subcommand("schema", _print_schema)


def main(options: Namespace) -> None:
    """Run the chosen subcommand."""
    options.action(options)


def _list_plugins(options: Namespace) -> None:
    """List every installed plugin, with its kind and package."""
    entry_points = registry.get_entry_points()
    if options.kind and options.kind not in entry_points:
        raise UnknownNameError(f"unknown plugin kind '{options.kind}'; {suggest(options.kind, entry_points)}")
    for kind in [options.kind] if options.kind else entry_points:
        for entry_point in entry_points[kind]:
            print(f"{kind:<10} {entry_point.name:<30} {registry.get_package_name(entry_point)}")


def _show_plugin(options: Namespace) -> None:
    """Show the description and the settings of a plugin."""
    from emergent.reporting.plugin_catalog import describe_fields, find_plugin_kinds, get_plugin_docstring

    for kind in find_plugin_kinds(options.name):
        plugin_class = registry.load_plugin(kind, options.name)
        print(f"{kind} {options.name}\n\n{get_plugin_docstring(plugin_class)}\n")
        for name, default, description in describe_fields(plugin_class.config_class()):
            print(f"  {name} = {default}\n      {description}")
        print()


def _create_package(options: Namespace) -> None:
    """Generate a small package with a working plugin, as a starting point."""
    directory = generate_package(options.kind, options.name, options.out)
    print(f"Wrote {directory}. Next:\n  pip install --editable {directory.resolve()}")
    print(f"  emergent plugins check {options.name}\n  emergent run {options.name}")


def _check_plugin(options: Namespace) -> None:
    """Test a plugin against the contract of its interface."""
    from emergent.reporting.plugin_catalog import find_plugin_kinds

    if ":" in options.name and not options.kind:
        raise ConfigError(f"'{options.name}' is a module:Class name, so --kind is required, as in --kind channel")
    for kind in [options.kind] if options.kind else find_plugin_kinds(options.name):
        passed_checks = emergent.check_plugin(kind, options.name, None, options.experiment, options.overrides)
        print(f"The {kind} {options.name} passes: {', '.join(passed_checks)}.")
        if "checkpoint" in passed_checks and "packable" not in passed_checks:
            print("It was not tested in a pack; `emergent check` on an experiment that uses it gives the reason.")


def _print_schema(options: Namespace) -> None:
    """Print the JSON Schema of experiment files, for use in editors."""
    from emergent.reporting.plugin_catalog import build_json_schema

    print(json.dumps(build_json_schema(), indent=1))
