"""The exceptions that report a problem which the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self


class UserError(Exception):
    """A problem that the user can fix. The command line prints it as one line, without a traceback.

    Args:
        message: The offending value, the constraint that it violates, and the fix.
        key: The key of the plugin's config that is at fault. The core adds the file and the config section.

    Attributes:
        full_key: The dotted key from the root of the experiment, such as ``channel.noise.snr_db``, once the core
            has located it. Until then it equals ``key``.
    """

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = self.full_key = key

    def with_message(self, message: str, key: str | None = None) -> Self:
        """Return an error of the same type with another message, and with another ``key`` if one is given."""
        # Not copy.copy: Dask registers a reducer for exceptions, with which a copy shares the original's attributes.
        error = type(self).__new__(type(self))
        vars(error).update(vars(self))
        error.args = (message,)
        if key is not None:
            error.key = error.full_key = key
        return error


class ConfigError(UserError):
    """A setting or an argument has an invalid value, or conflicts with another."""


class UnknownNameError(ConfigError):
    """A key, plugin, preset, stage, condition, split, column or other name does not exist."""


class UnusedKeyError(ConfigError):
    """A setting was given that has no effect in this experiment."""


class IncompatibleComponentsError(ConfigError):
    """Components are incompatible, as when a listener does not accept the channel's output."""


class DataError(UserError):
    """A data file or an array is missing, malformed or ambiguous."""


class DataLeakError(UserError):
    """A held-out split contains data that the agents were trained on."""


class PluginError(UserError):
    """A plugin cannot be loaded, or violates the contract of its interface."""


class UntrustedCodeError(UserError):
    """A stored run names code that the user has not named again."""


class RunDirectoryError(UserError):
    """A run or sweep directory is missing, locked, damaged or unfinished."""


class RunMismatchError(RunDirectoryError):
    """A directory holds results of other settings, code or data than the current ones."""


class DependencyError(UserError):
    """A package, program, device or service is missing, or has failed."""


class ResourceLimitError(UserError):
    """The work exceeds the available memory, or a documented size limit."""


class DivergenceError(UserError):
    """A loss or a parameter became NaN or infinite in training."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return the hint that ends an "unknown name" message.

    Args:
        name: The unknown name.
        known: The valid names.

    Returns:
        ``did you mean 'NAME'?`` if a valid name is similar, ignoring case. Otherwise a list of all valid names.
    """
    names = sorted(known)
    by_lowercase = {known_name.lower(): known_name for known_name in names}
    if matches := get_close_matches(name.lower(), by_lowercase, n=1):
        return f"did you mean '{by_lowercase[matches[0]]}'?"
    return f"choose from: {', '.join(names)}" if names else "there are none"
