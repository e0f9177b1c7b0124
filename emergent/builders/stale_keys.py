"""Removes the keys that an agent's or a stage's config section has for a plugin type that was since replaced."""

from emergent.base.plugin import find_plugin_class
from emergent.config.loader import Experiment
from emergent.config.sources import ConfigSection


def remove_stale_keys(kind: str, section: ConfigSection, experiment: Experiment) -> ConfigSection:
    """Return a plugin's config section without its stale keys.

    A key is stale if it was written for one plugin type, and a later file or override chose a type that lacks it.

    Args:
        kind: The plugin's interface, such as ``optimizer``.
        section: The plugin's settings, merged from all config sources.
        experiment: Has those sources, in order.
    """
    if not (type_entry := section.entries.get(("type",))):
        return section

    def get_field_names(type_name: object) -> set[str]:
        with section.add_error_context():
            plugin_class = find_plugin_class(kind, str(type_name), experiment.trusted)
        return set(plugin_class.config_class().model_fields) if hasattr(plugin_class, "config_class") else set()

    entries = dict(section.entries)
    for key, entry in section.entries.items():
        sources = experiment.sources[: entry.depth + 1]
        types = [source.entries[type_entry.key].value for source in sources if type_entry.key in source.entries]
        was_replaced = bool(types) and entry.depth < type_entry.depth and types[-1] != type_entry.value
        if was_replaced and key[0] in get_field_names(types[-1]) - get_field_names(type_entry.value):
            del entries[key]
    return ConfigSection(entries, section.key)
