"""The probe of a component with weights: stored inputs, on which it can be replayed without a game or a channel."""

import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from emergent.base.atomic_io import digest
from emergent.base.config import AnyDict
from emergent.base.errors import RunDirectoryError, RunMismatchError
from emergent.interfaces.channel import Channel
from emergent.interfaces.component import Component
from emergent.interfaces.game import Game
from emergent.interfaces.records.decisions import greedy
from emergent.interfaces.records.observation import Observation
from emergent.interfaces.records.signal import Signal
from emergent.rollout.scene import Scene
from emergent.runs.probes.traces import Trace, find_mismatch, intercept_method
from emergent.runtime.random_streams import make_key
from emergent.runtime.torch_state import use_global_seed

PROBE_KEY = make_key("probe")
MAX_ROWS = 8
MAX_ELEMENTS = 2**14
"""The limit on the size of a stored argument, unless two rows are larger."""
METHODS = {
    "speaker": ("forward",),
    "listener": ("hear", "hear_each", "remember", "look", "answer", "head.forward"),
    "channel": ("forward",),
}
"""By interface: the methods that a round calls."""
Calls = list[AnyDict]
"""For each call: the ``method``, and its ``arguments`` as plain data."""


class ProbeError(RunMismatchError):
    """A component does not reproduce the outputs that were stored with its weights."""


def make_probe_error(mismatch: str) -> ProbeError:
    """Return the error for a ``mismatch``, with its possible causes and their fixes."""
    return ProbeError(
        f"{mismatch}. Either it keeps state outside state_dict (keep that in an nn.Buffer, and train in a new "
        "directory), or its code, or a file or variable that it reads, has changed since training (restore that, or "
        "train in a new directory)"
    )


def get_platform(device: torch.device) -> str:
    """Return what the random numbers of torch's global generators depend on, besides the seed."""
    return f"{device.type} {platform.machine()}"


def get_probed_components(scene: Scene) -> dict[str, Component]:
    """Return the speakers, the listeners and the channel stages that learn with them, by name."""
    return {
        name: component
        for name, component in scene.components().items()
        if component.interface in METHODS and (not isinstance(component, Channel) or component.learns_in_play())
    }


@contextmanager
def capture_calls(scene: Scene) -> Iterator[dict[str, Calls]]:
    """Yield a dict that, after the context, has the first rows of the inputs that each component received.

    It keeps the last call of each method with each combination of argument types, and no nested call.
    """
    latest: dict[str, dict[object, tuple[str, tuple[Any, ...]]]] = {}
    active: set[str] = set()

    def capture(name: str, method: str, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if name in active or options:
            return original(*arguments, **options)
        latest.setdefault(name, {})[method, *map(type, arguments)] = (method, arguments)
        active.add(name)
        try:
            return original(*arguments)
        finally:
            active.remove(name)

    captured: dict[str, Calls] = {}
    with ExitStack() as stack:
        for name, component in get_probed_components(scene).items():
            for method in METHODS[component.interface]:
                child_name, _, attribute = method.rpartition(".")
                owner = getattr(component, child_name) if child_name else component
                if owner is not None:
                    stack.enter_context(intercept_method(owner, attribute, partial(capture, name, method)))
        yield captured
    for name, calls in latest.items():
        encoded = [(method, _encode_arguments(arguments, scene.game)) for method, arguments in calls.values()]
        captured[name] = [{"method": method, "arguments": arguments} for method, arguments in encoded if arguments]


def record_component(component: Component, calls: Calls, game: Game) -> AnyDict:
    """Return the probe of a component in evaluation mode: the ``calls``, each with a trace of its outputs."""
    return {
        "settings": component.settings,
        "input": component.input.model_dump(),
        "platform": get_platform(component.device),
        "game": _identify_game(game),
        "calls": [call | {"trace": _trace_call(component, call, game)} for call in calls],
    }


def verify_component(name: str, component: Component, probe: AnyDict | None, game: Game | None = None) -> None:
    """Replay the probe of a component that has been rebuilt and given its stored weights.

    Args:
        name: The component's name in the run, such as ``listener.listener``.
        component: The rebuilt component, in evaluation mode.
        probe: The result of `record_component`. If it is None, nothing is verified.
        game: An observation that is not a tensor, such as a graph, is not stored. A call that takes one is replayed
            only if this is the game of the run, which shows it again.

    Raises:
        ProbeError: If an output differs.
    """
    if not probe:
        return
    if game is not None and _identify_game(game) != probe["game"]:
        game = None
    for call in probe["calls"]:
        if game is None and _needs_game(call):
            continue
        actual = _trace_call(component, call, game)
        if not find_mismatch(call["trace"], actual):
            continue
        is_other_platform = probe["platform"] != get_platform(component.device)
        if is_other_platform and find_mismatch(actual, _trace_call(component, call, game, make_key("other"))):
            continue  # It draws random numbers, which this platform may generate differently.
        raise make_probe_error(
            f"{describe_component(name, component)}, rebuilt from its checkpoint, does not reproduce its stored "
            f"output of {call['method']}()"
        )


def verify_channel_stage(name: str, stage: Channel, probe: AnyDict | None) -> None:
    """Like `verify_component`, for a learned stage in any phase. One with other settings or input is not verified."""
    if probe and (probe["settings"], probe["input"]) == (stage.settings, stage.input.model_dump()):
        training_stage = type(stage)(replace(stage.setup, phase="train"), **stage.settings)
        training_stage.load_state_dict(stage.state_dict())
        verify_component(name, training_stage.eval(), probe)


def get_component_probe(checkpoint: AnyDict, name: str) -> AnyDict | None:
    """Return the result of `record_component` for a component, or None if the checkpoint has no probe for it."""
    return checkpoint.get("probe", {}).get("components", {}).get(name)


def needs_game(probe: AnyDict | None) -> bool:
    """Return whether part of a probe can be replayed only with the run's game."""
    return probe is not None and any(map(_needs_game, probe["calls"]))


def describe_component(name: str, component: Component) -> str:
    """Return a phrase such as ``the listener 'gru' (asker.listener)``."""
    children = ", ".join(f"{child.interface} '{child.type_name}'" for child in component.family()[1:])
    detail = f"{name}, with the {children}" if children else name
    return f"the {component.interface} '{component.type_name}' ({detail})"


def _needs_game(call: AnyDict) -> bool:
    return any(argument["type"] == "observation" and "data" not in argument for argument in call["arguments"])


def _identify_game(game: Game) -> str:
    return digest(game.settings, game.provenance)


@contextmanager
def use_probe_seed(device: torch.device, key: int = PROBE_KEY) -> Iterator[None]:
    """Seed the global generators, and restore them afterwards."""
    with use_global_seed(key, device), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "RNN module weights")  # In a pack they are non-contiguous views.
        yield


@torch.no_grad()
def _trace_call(component: Component, call: AnyDict, game: Game | None, key: int = PROBE_KEY) -> AnyDict:
    """Repeat a stored call with the random key ``key``, and return the trace of its outputs."""
    if call["method"] not in METHODS[component.interface]:
        raise RunDirectoryError(
            f"the checkpoint's probe names the unknown method '{call['method']}'; train the run again"
        )
    trace = Trace()
    component.start_stream(key)
    with use_probe_seed(component.device, key):
        arguments = [_decode_argument(argument, component.device, game, trace) for argument in call["arguments"]]
        trace.add("", "output", attrgetter(call["method"])(component)(*arguments))
    return trace.to_dict()


def _encode_arguments(arguments: tuple[Any, ...], game: Game) -> list[AnyDict]:
    """Return the first rows of each argument as plain data, or an empty list if an argument cannot be stored."""
    tensors = [value.data if isinstance(value, Signal | Observation) else value for value in arguments]
    row_size = max((tensor[0].numel() for tensor in tensors if isinstance(tensor, Tensor)), default=1)
    row_count = min(max(MAX_ELEMENTS // max(row_size, 1), 2), MAX_ROWS)
    encoded = [_encode_argument(argument, row_count, game) for argument in arguments]
    return encoded if all(encoded) else []


def _encode_argument(value: Any, row_count: int, game: Game) -> AnyDict:
    """Return the first ``row_count`` rows of an argument as plain data, or an empty dict if it cannot be stored."""
    if value is None:
        return {"type": "none"}
    if isinstance(value, Tensor):
        return {"type": "tensor", "data": value[:row_count].clone()}
    if isinstance(value, Signal):
        return {"type": "signal", "data": value.data[:row_count].clone(), "lengths": value.lengths[:row_count].clone()}
    if isinstance(value, Observation):
        meanings = value.meanings[:row_count].clone()
        index = value.index[:row_count] % len(meanings)  # Candidates are drawn from the items that are kept.
        shared = value.shared or index.dim() > 1
        encoded = {"type": "observation", "meanings": meanings, "index": index, "shared": shared}
        if isinstance(value.data, Tensor) and len(value.data) == len(value.meanings):
            return encoded | {"data": value.data[:row_count].clone()}
        is_shown = not isinstance(value.data, Tensor) and type(game.show(meanings)) is type(value.data)
        return encoded if is_shown else {}
    return {"type": "choose"} if callable(value) else {}


def _decode_argument(encoded: AnyDict, device: torch.device, game: Game | None, trace: Trace) -> Any:
    """Invert `_encode_argument`. A `Choose` becomes a greedy one that records its logits in ``trace``."""
    # Copies, since a component may modify its input in place.
    tensors = {key: value.to(device, copy=True) for key, value in encoded.items() if isinstance(value, Tensor)}
    match encoded["type"]:
        case "tensor":
            return tensors["data"]
        case "signal":
            return Signal(tensors["data"], tensors["lengths"])
        case "observation":
            if (data := tensors.get("data")) is None and game is not None:
                game.eval().start_stream(PROBE_KEY)
                data = game.show(tensors["meanings"])
            return Observation(tensors["meanings"], data, tensors["index"], encoded["shared"])
        case "choose":
            return trace.wrap_choose("", greedy)
    return None
