"""Reports a violated contract, with the name of the check and either the fix or the line that raised an error."""

import contextlib
import tomllib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import tomli_w
import torch

from emergent.base.errors import PluginError, UserError
from emergent.base.plugin import Plugin


class ContractError(PluginError, AssertionError):
    """A plugin failed a check. The message starts with the name of the check.

    pytest shows this as a failed assertion, and the command line as an error without a traceback.
    """


def require(condition: object, check_name: str, message: str) -> None:
    """Raise `ContractError` unless ``condition`` is true. ``message`` states the violation and its fix."""
    if not condition:
        raise ContractError(f"{check_name}: {message}")


def verify_config_round_trip(plugin: Plugin) -> None:
    """Raise `ContractError` if the config of ``plugin`` changes when it is saved as TOML and parsed again."""
    restored_config = None
    with suppress(TypeError, ValueError, UserError):
        settings = tomllib.loads(tomli_w.dumps(plugin.settings))
        restored_config = plugin.config_class().parse({key: value for key, value in settings.items() if key != "type"})
    require(
        restored_config and restored_config.model_dump() == plugin.config.model_dump(),
        "config",
        "the config changes when it is saved as TOML and read again; use only numbers, strings, lists and dicts",
    )


@contextmanager
def convert_errors(check_name: str) -> Iterator[None]:
    """Convert any exception other than a `UserError` to a `ContractError` that names the plugin's failing line."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        library_paths = (Path(__file__).parents[1], Path(torch.__file__).parent, Path(contextlib.__file__))
        plugin_frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not any(Path(frame.filename).is_relative_to(path) for path in library_paths)
        ]
        if plugin_frames:
            hint = f"see {plugin_frames[-1].filename}, line {plugin_frames[-1].lineno}"
        else:
            hint = "check the shapes that it returns"
        raise ContractError(f"{check_name}: the plugin raised {error!r:.300}; {hint}") from error
