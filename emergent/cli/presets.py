"""List the presets, or print one."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of ``emergent presets``."""
    parser.add_argument("name", nargs="?", metavar="NAME", help="the preset whose TOML file to print")


def main(options: Namespace) -> None:
    """Print the file of the named preset, or else the name and description of every preset."""
    from emergent.base import registry
    from emergent.base.errors import UserError
    from emergent.config.loader import get_preset_path, read_toml

    if options.name:
        print(get_preset_path(options.name).read_text(encoding="utf-8"), end="")
        return
    for name in registry.list_names("preset"):
        try:
            description = read_toml(get_preset_path(name)).get("description", "")
        except (UserError, OSError) as error:
            description = f"(broken: {error})"
        print(f"{name:<30} {description}")
