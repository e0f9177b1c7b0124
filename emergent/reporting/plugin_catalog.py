"""Describes the installed plugins from their docstrings and configs, as help text and as a JSON Schema."""

import inspect
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from emergent.base import registry
from emergent.base.config import AnyDict, Config
from emergent.base.errors import UnknownNameError, UserError, suggest
from emergent.config import schema
from emergent.config.population import PopulationSettings

COMPONENT_KINDS = ("game", "speaker", "listener", "optimizer", "encoder", "head", "combiner")
"""The plugin kinds that are configured under a key of the same name."""


def find_plugin_kinds(name: str) -> list[str]:
    """Return the plugin kinds, such as "game" or "metric", that have a plugin called ``name``.

    Raises:
        UnknownNameError: No installed plugin has this name.
    """
    kinds = [kind for kind in registry.get_entry_points() if kind not in registry.FILE_KINDS]
    matches = [kind for kind in kinds if name.partition("@")[0] in registry.list_names(kind)]
    if not matches:
        known_names = {known_name for kind in kinds for known_name in registry.list_names(kind)}
        raise UnknownNameError(f"no plugin is called '{name}'; {suggest(name, known_names)}")
    return matches


def describe_fields(config: type[Config]) -> Iterator[tuple[str, str, str]]:
    """Yield the name, the default and the description of each setting. A default is JSON, "required" or "unset"."""
    for name, field in config.model_fields.items():
        if field.is_required():
            default_text = "required"
        else:
            default = field.get_default(call_default_factory=True)
            default_text = "unset" if default is None else json.dumps(default, default=str)
        yield name, default_text, " ".join((field.description or "").split())


def get_plugin_docstring(plugin: type) -> str:
    """Return the docstring of the plugin's module, followed by that of its class."""
    owners = inspect.getmodule(plugin), plugin
    return "\n\n".join(inspect.cleandoc(owner.__doc__) for owner in owners if owner and owner.__doc__)


def build_json_schema() -> AnyDict:
    """Return the JSON Schema (draft 7) of experiment files, which covers every installed plugin that can be loaded."""
    definitions: AnyDict = {}

    def build_section(config: type[Config], **extra_properties: Any) -> AnyDict:
        """Return the schema of ``config``, and add the schemas of its nested models to ``definitions``."""
        section = config.model_json_schema(ref_template="#/definitions/{model}")
        definitions.update(section.pop("$defs", {}))
        section.pop("required", None)  # A required key may be inherited through `extends`.
        nested = {kind: _make_reference(kind) for kind in COMPONENT_KINDS}
        nested |= {"channel": _make_reference("pipeline"), "agents": _build_named_sections(_make_reference("agent"))}
        properties = {key: nested.get(key, value) for key, value in section["properties"].items()}
        return section | {"properties": properties | extra_properties}

    for kind in (*COMPONENT_KINDS, "channel", "metric", "hook"):
        alternatives = []
        for name in registry.list_names(kind):
            with suppress(UserError):
                plugin = registry.load_plugin(kind, name)
                section = build_section(plugin.config_class(), type={"const": name})
                alternatives.append(section | {"description": get_plugin_docstring(plugin)})
        qualified_type = {"properties": {"type": {"type": "string", "pattern": "[:@]"}}, "required": ["type"]}
        definitions[kind] = {"type": "object", "anyOf": [*alternatives, qualified_type]}
    pipeline = build_section(schema.ChannelSettings)
    definitions["pipeline"] = pipeline | {"additionalProperties": _make_reference("channel")}
    definitions["agent"] = build_section(schema.AgentSettings)
    stage_order = {"type": "array", "items": {"type": "string"}}
    root = build_section(
        schema.Settings,
        extends={"type": "string", "description": "A preset or a file.", "examples": registry.list_names("preset")},
        stages=_build_named_sections(build_section(schema.StageSettings), order=stage_order),
        conditions=_build_named_sections(build_section(schema.ConditionSettings)),
        evaluation=build_section(schema.EvaluationSettings),
        population=build_section(PopulationSettings),
        metrics=_build_named_sections(_make_reference("metric")),
        hooks=_build_named_sections(_make_reference("hook")),
    )
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "An emergent experiment"}
    return root | header | {"definitions": definitions}


def _make_reference(name: str) -> AnyDict:
    return {"$ref": f"#/definitions/{name}"}


def _build_named_sections(section: AnyDict, **properties: AnyDict) -> AnyDict:
    """Return the schema of an object in which each user-chosen key is a ``section``, or ``false`` to disable it."""
    return {"type": "object", "properties": properties, "additionalProperties": {"anyOf": [section, {"const": False}]}}
