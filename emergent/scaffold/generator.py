"""Generates a small package with one working plugin, a preset that uses it, and a test."""

import re
from importlib import metadata, resources
from pathlib import Path
from string import Template

from emergent.base import registry
from emergent.base.errors import ConfigError, UnknownNameError, suggest

PRESET_SECTIONS = {
    "game": '[game]\ntype = "$name"',
    "speaker": '[speaker]\ntype = "$name"',
    "channel": '[channel]\norder = ["voice", "noise", "room", "$name", "features"]',
    "listener": '[listener]\ntype = "$name"',
    "optimizer": '[optimizer]\ntype = "$name"',
}
"""For each kind of plugin that has a template, the TOML that its preset adds to ``quickstart``."""


def generate_package(kind: str, name: str, output_directory: str | Path | None = None) -> Path:
    """Write a package for a new plugin, and return its directory.

    Args:
        kind: A key of `PRESET_SECTIONS`.
        name: The name of the plugin and of its preset.
        output_directory: An empty or new directory. The default is ``emergent-NAME``.

    Raises:
        UnknownNameError: ``kind`` has no template.
        ConfigError: ``name`` is invalid or already installed, or the directory is not empty.
    """
    if kind not in PRESET_SECTIONS:
        raise UnknownNameError(f"there is no template for the kind '{kind}'; {suggest(kind, PRESET_SECTIONS)}")
    if not re.fullmatch(r"[a-z]([a-z0-9_-]*[a-z0-9])?", name):
        raise ConfigError(
            f"invalid plugin name '{name}'; use lowercase letters, digits, - and _, "
            "starting with a letter and ending with a letter or digit, as in packet_loss"
        )
    if name in registry.list_names(kind) + registry.list_names("preset"):
        raise ConfigError(f"a {kind} or preset named '{name}' is already installed; choose another name")
    module_name = "emergent_" + name.replace("-", "_")
    package_name = module_name.replace("_", "-")
    directory = Path(output_directory or package_name)
    if directory.is_file() or any(directory.glob("*")):
        raise ConfigError(f"{directory} exists and is not an empty directory; choose another one with --out")

    substitutions = {
        "kind": kind,
        "name": name,
        "module": module_name,
        "package": package_name,
        "class_name": re.sub(r"[-_]", "", name.title()).removesuffix(kind.title()) + kind.title(),
        "version": metadata.version(registry.DISTRIBUTION),
        "preset_section": Template(PRESET_SECTIONS[kind]).substitute(name=name),
    }
    templates_by_path = {
        directory / "pyproject.toml": "pyproject",
        directory / module_name / "__init__.py": kind,
        directory / module_name / f"{name}.toml": "preset",
        directory / f"test_{module_name}.py": "test",
    }
    for path, template_name in templates_by_path.items():
        template = resources.files("emergent.scaffold").joinpath("templates", f"{template_name}.txt").read_text("utf-8")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(template).substitute(substitutions), encoding="utf-8")
    return directory
