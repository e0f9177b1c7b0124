"""Hashes the inputs of a result. Run directories, shared stages, sweeps and the cache use this to decide on reuse."""

from collections.abc import Mapping
from types import FunctionType, ModuleType

from emergent.base.atomic_io import digest
from emergent.base.plugin import Plugin
from emergent.base.source_hash import hash_framework_source, hash_value

SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes)


def collect_provenance(plugin: Plugin) -> dict[str, str]:
    """Return the provenance of a plugin and its children: the data that they read, and the user's code."""
    provenance: dict[str, str] = {}
    for member in plugin.family():
        provenance |= member.provenance
        if member._source_hash:
            loaded_code = [value for value in vars(member).values() if _is_loaded_code(value)]
            checksums = "-".join([member._source_hash, *map(hash_value, loaded_code)])
            provenance[f"the code of {member.type_name}"] = f"checksum {checksums}"
    return provenance


def _is_loaded_code(value: object) -> bool:
    """Return whether an attribute is a module or function, which `build` may have imported by a computed name."""
    return isinstance(value, ModuleType) or (isinstance(value, FunctionType) and not value.__closure__)


def fingerprint(*parts: object) -> str:
    """Return a short hash of ``parts``, which is the same in every process.

    A plugin counts by its settings, code and data; an array, tensor or DataFrame by its dtype, shape and values; a
    class or function by its source. If a part cannot be pickled, the result differs on every call.
    """
    return digest(_expand_part(parts))


def _expand_part(part: object) -> object:
    """Return nested lists of scalars, whose repr is complete."""
    if type(part) in SCALAR_TYPES:
        return part
    if isinstance(part, Plugin):
        return part.settings, collect_provenance(part), hash_framework_source()
    if isinstance(part, Mapping):
        return [(_expand_part(key), _expand_part(value)) for key, value in part.items()]
    if isinstance(part, list | tuple):
        return [_expand_part(item) for item in part]
    return {"hash": hash_value(part)}
