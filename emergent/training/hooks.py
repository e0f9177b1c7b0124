"""The events of a run. A hook has a method, decorated with ``@emergent.hook``, for each event that it handles."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pluggy

from emergent.base.declarations import is_declared
from emergent.base.errors import PluginError

hook = pluggy.HookimplMarker("emergent")
_event = pluggy.HookspecMarker("emergent")


TRAINING_EVENTS = ("on_stage", "on_step", "on_validation")
"""The events in which a hook could change the result of training."""


class Events:
    """The specification of every event. A hook's method may omit any argument.

    ``stage`` is a `Stage`, ``rounds`` is `Rounds`, ``trial`` is a `Trial` and ``run`` is a `Run`.
    """

    @_event
    def on_start(self, folder: Path) -> None:
        """Called when a run starts or resumes, or a later evaluation starts. ``folder`` is its directory."""

    @_event
    def on_prepare(self, name: str) -> None:
        """Called before the channel stage ``name``, such as a recogniser, is fitted or loaded from the cache."""

    @_event
    def on_stage(self, stage: Any, step: int) -> None:
        """Called when a stage starts training from ``step``, which is 0 unless it resumes."""

    @_event
    def on_step(self, stage: Any, step: int, rounds: Any) -> None:
        """Called after the agents were updated from ``rounds``."""

    @_event
    def on_validation(self, stage: Any, step: int, log: list[dict[str, Any]]) -> bool | None:
        """Called after an entry was appended to ``log``. Return True to end the stage."""

    @_event
    def on_checkpoint(self, stage: Any, step: int, path: Path) -> None:
        """Called after a checkpoint was written to ``path``."""

    @_event
    def on_rounds(self, trial: Any, rounds: Any) -> None:
        """Called with each batch of rounds that counts towards an evaluation's accuracy."""

    @_event
    def on_evaluation(self, stage: str, condition: str, results: list[Any]) -> None:
        """Called after a stage's agents were evaluated in one condition."""

    @_event
    def on_end(self, run: Any) -> None:
        """Called when the run is complete."""

    @_event
    def on_close(self) -> None:
        """Called last, also after an error or an interrupt. Release resources here."""


def create_dispatcher(plugins: Iterable[object]) -> Any:
    """Return an object with a method for each event, which calls every hook that handles it.

    Raises:
        PluginError: If a hook handles no event, or names an unknown event or argument.
    """
    manager = pluggy.PluginManager("emergent")
    manager.add_hookspecs(Events)
    for plugin in plugins:
        try:
            manager.register(plugin)
            manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise PluginError(f"the hook {type(plugin).__name__}: {' '.join(str(error).split())}") from None
        if not manager.get_hookcallers(plugin):
            raise PluginError(
                f"the hook {type(plugin).__name__} handles no event; decorate a method with @emergent.hook"
            )
    return manager.hook


def has_declaration(plugin: object, name: str) -> bool:
    """Return whether a hook declares ``passive`` or ``packable``, on the instance or as `is_declared` has it."""
    return bool(getattr(plugin, "__dict__", {}).get(name, is_declared(type(plugin), name)))


def can_change_training(plugin: object) -> bool:
    """Return whether a hook counts as changing training: it implements a training event, and is not passive."""
    events = create_dispatcher([plugin])
    handles_training = any(getattr(events, event).get_hookimpls() for event in TRAINING_EVENTS)
    return handles_training and not has_declaration(plugin, "passive")
