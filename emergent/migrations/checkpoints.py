"""Converts checkpoints of formats 1 and 2 in memory as they are loaded. The files are never rewritten."""

from typing import Any

import torch

from emergent.base.config import AnyDict
from emergent.migrations.defaults import add_plugin_defaults

FORMAT_1_PLAIN_GAMES = ("attributes", "table")
"""The games of format 1 in which the speaker observes the meaning itself."""
FORMAT_1_LISTENER_KEYS = {"head.weight": "head.linear.weight", "head.bias": "head.linear.bias"}
"""The current ``state_dict`` keys of a listener's last layer, which has moved into its head."""
FORMAT_1_DQN_KEYS = {"updates", "memory", "target"}
"""The keys of the ``_extra_state`` of the DQN optimizer in format 1."""


def upgrade_checkpoint(checkpoint: AnyDict) -> AnyDict:
    """Return a checkpoint of format 1 or 2 in the current format. The result has no probe."""
    if "agents" in checkpoint and "components" not in checkpoint:
        return _upgrade_finished_format_1(checkpoint)
    if isinstance(checkpoint.get("totals"), torch.Tensor):
        return _upgrade_unfinished_format_1(checkpoint)
    for agent in checkpoint.get("agents", {}).values():
        for kind, component in agent.items():
            add_plugin_defaults(component["settings"], 2, kind)
    return checkpoint


def has_complete_state(checkpoint: AnyDict) -> bool:
    """Return whether each ``state_dict`` in a checkpoint has all current keys, and so can be loaded strictly.

    An unfinished stage of format 1 lacks some buffers, which then keep their initial values.
    """
    return bool(checkpoint.get("complete", True))


def get_embedded_results(checkpoint: AnyDict) -> list[Any] | None:
    """Return the result rows that format 1 stored in a stage's checkpoint, or None. Later formats use a JSON file."""
    return checkpoint.get("results")


def describe_legacy_game(game_type: str | None) -> AnyDict:
    """Return a default for the ``game`` entry of a checkpoint, which format 1 did not store.

    Its ``attributes`` and ``roles`` are empty, since only the game's data can give them.
    """
    is_plain = game_type in FORMAT_1_PLAIN_GAMES
    return {"shows_numbers": is_plain, "sees_meanings": "speaker" if is_plain else "", "attributes": {}, "roles": {}}


def _upgrade_finished_format_1(checkpoint: AnyDict) -> AnyDict:
    """Convert the checkpoint of a finished stage, which has the agents but not their optimizers."""
    components = {}
    for agent_name, agent in checkpoint["agents"].items():
        for kind, component in agent.items():
            component["weights"] = components[f"{agent_name}.{kind}"] = _upgrade_state_dict(component["weights"], kind)
            add_plugin_defaults(component["settings"], 1, kind)
    return checkpoint | {"components": components, "step": _get_last_logged_step(checkpoint)}


def _upgrade_unfinished_format_1(checkpoint: AnyDict) -> AnyDict:
    """Convert the checkpoint of a stage in training, whose ``totals`` are one tensor: the reward, then each loss."""
    components = {
        name: _upgrade_state_dict(state_dict, name.partition(".")[2])
        for name, state_dict in checkpoint["components"].items()
    }
    agent_names = [name.removesuffix(".optimizer") for name in components if name.endswith(".optimizer")]
    step_count = checkpoint["step"] - _get_last_logged_step(checkpoint)
    metric_names = ["reward", *(f"loss_{name}" for name in agent_names)]
    totals = {name: (total, step_count) for name, total in zip(metric_names, checkpoint["totals"].tolist())}
    return checkpoint | {"components": components, "totals": totals if step_count else {}, "complete": False}


def _get_last_logged_step(checkpoint: AnyDict) -> int:
    return checkpoint["log"][-1]["step"] if checkpoint["log"] else 0


def _upgrade_state_dict(state_dict: AnyDict, kind: str) -> AnyDict:
    """Return the ``state_dict`` of a component of format 1 with the current keys."""
    new_keys = FORMAT_1_LISTENER_KEYS if kind == "listener" else {}
    upgraded = {new_keys.get(key, key): value for key, value in state_dict.items()}
    extra_state = upgraded.get("_extra_state")
    if kind == "optimizer" and isinstance(extra_state, dict) and extra_state.keys() == FORMAT_1_DQN_KEYS:
        # DQN now keeps its update count, replay buffer and target network in buffers, whose names have no dots.
        del upgraded["_extra_state"]
        upgraded["updates"] = torch.tensor(extra_state["updates"])
        upgraded |= {f"memory.{name}": rows for name, rows in extra_state["memory"].items()}
        upgraded |= {f"target.{name.replace('.', '/')}": tensor for name, tensor in extra_state["target"].items()}
    return upgraded
