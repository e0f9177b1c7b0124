"""Hashes a module together with everything that it imports. Files are parsed, never imported."""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from emergent.base.atomic_io import digest

FRAMEWORK_PACKAGES = ("emergent", "emergent_builtins")
UNVERSIONED_PACKAGES = ("torch", "numpy", *FRAMEWORK_PACKAGES)
"""A run records these versions separately, and may resume under other versions."""
STANDARD_LIBRARY = Path(os.__file__).parent

_first_hashes: dict[str, tuple[ModuleSpec, dict[str, str]]] = {}
"""By loaded module: its spec, which a reload replaces, and the first hash seen of it and of its loaded imports."""


class UnhashableSourceError(Exception):
    """The code that would run cannot be identified."""


def hash_module(spec: ModuleSpec, plugin_package: str = "") -> str:
    """Return a hash of a module's AST and of its transitive imports: the user's by AST, libraries by version.

    Args:
        spec: The module's spec.
        plugin_package: A top-level package that counts by its source even if it is installed.

    Raises:
        UnhashableSourceError: A file cannot be parsed, or a loaded module is older than its file.
    """
    files, versions = find_dependencies(spec, plugin_package)
    hashes = {name: _parse_file(path)[0] for name, path in files.items()}
    for name in hashes:
        # After `from helper import f`, reloading only `helper` leaves the old `f` in the importing module.
        for importer in (name, spec.name) if name in sys.modules else ():
            if _get_first_hashes(importer).setdefault(name, hashes[name]) != hashes[name]:
                raise UnhashableSourceError(f"{files[name].name} was edited after {importer} was imported; reload it")
    return digest(sorted(hashes.items()), sorted(versions.items()))


def _get_first_hashes(module_name: str) -> dict[str, str]:
    if not (spec := getattr(sys.modules.get(module_name), "__spec__", None)):
        return {}
    if module_name not in _first_hashes or _first_hashes[module_name][0] is not spec:
        _first_hashes[module_name] = (spec, {})
    return _first_hashes[module_name][1]


def find_dependencies(root: ModuleSpec, plugin_package: str = "") -> tuple[dict[str, Path], dict[str, str]]:
    """Return the user's files that ``root`` reaches by imports, its own included, and the libraries' versions."""
    files: dict[str, Path] = {}
    versions: dict[str, str] = {}
    pending, visited = [root.name], set()
    while pending:
        if (name := pending.pop()) in visited:
            continue
        visited.add(name)
        if (version := find_library_version(name, plugin_package)) is not None:
            versions |= {name.partition(".")[0]: version} if version else {}
        elif spec := root if name == root.name else find_module_spec(name):
            pending += [name.rpartition(".")[0]] if "." in name else []
            if spec.has_location and spec.origin:
                files[name] = Path(spec.origin)
                pending += resolve_imports(_parse_file(files[name])[1], spec.parent)
    return files, versions


def resolve_imports(names: Iterable[str], package: str | None) -> Iterator[str]:
    """Yield the absolute form of each module name. A relative name outside ``package`` is skipped."""
    for name in names:
        with suppress(ImportError):
            yield resolve_name(name, package)


def find_module_spec(name: str) -> ModuleSpec | None:
    """Return a module's spec. Unlike `importlib.util.find_spec`, this imports no parent package."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent_name, _, child_name = name.rpartition(".")
    if not parent_name:
        return find_spec(name) if name else None
    parent = find_module_spec(parent_name)
    if not parent or not parent.submodule_search_locations:
        return None
    # With its full name, a namespace package would look for its parent in sys.modules.
    if spec := PathFinder.find_spec(child_name, list(parent.submodule_search_locations)):
        spec.name = name
    return spec


def find_library_version(module_name: str, plugin_package: str = "") -> str | None:
    """Return the version of the distribution that installed a module, or None if the module is the user's.

    The version is empty for the standard library and for `UNVERSIONED_PACKAGES`. An editable install is the user's.
    """
    package = module_name.partition(".")[0]
    if package in UNVERSIONED_PACKAGES:
        return ""
    if package == "__main__" or not (spec := find_module_spec(package)):
        return None
    locations = [Path(path) for path in spec.submodule_search_locations or [spec.origin or ""]]
    if package in sys.stdlib_module_names and (not spec.has_location or locations[0].is_relative_to(STANDARD_LIBRARY)):
        return ""
    if package == plugin_package:
        return None
    owners = [_index_distributions(path.parent, _get_mtime(path.parent)).get(path.name, []) for path in locations]
    if not all(owners):
        return None
    return " ".join(sorted(distribution.version for distributions in owners for distribution in distributions))


def _get_mtime(directory: Path) -> int:
    return directory.stat().st_mtime_ns if directory.is_dir() else 0


@cache
def _index_distributions(directory: Path, mtime: int) -> dict[str, list[metadata.Distribution]]:
    """Map each entry of ``directory`` to the distributions that installed files in it. ``mtime`` keys the cache.

    `metadata.packages_distributions` is twenty times slower, and also lists the packages of editable installs.
    """
    index: dict[str, list[metadata.Distribution]] = {}
    for distribution in metadata.distributions(path=[str(directory)]):
        rows = (distribution.read_text("RECORD") or "").splitlines()
        for entry in {row.partition(",")[0].partition("/")[0] for row in rows}:
            index.setdefault(entry, []).append(distribution)
    return index


def _parse_file(path: Path) -> tuple[str, tuple[str, ...]]:
    """Return a file's hash and the names that it imports. A compiled module counts by its bytes."""
    try:
        content = path.read_bytes()
        return _parse_source(content) if path.suffix == ".py" else (hashlib.sha256(content).hexdigest(), ())
    except (OSError, SyntaxError, ValueError) as error:
        raise UnhashableSourceError(f"{path} cannot be parsed: {error}") from None


@lru_cache(maxsize=1024)
def _parse_source(source: bytes) -> tuple[str, tuple[str, ...]]:
    tree, imports = ast.parse(source), []
    for node in ast.walk(tree):
        match node:
            case ast.Module() | ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                node.body = [statement for statement in node.body if not _is_docstring(statement)]
            case ast.Import():
                imports += [alias.name for alias in node.names]
            case ast.ImportFrom():
                imports += expand_from_import(node.level, node.module or "", [alias.name for alias in node.names])
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                imports.append(name)
    # Unlike ast.dump, the unparsed text does not change when a Python release adds a field to a node.
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), tuple(imports)


def expand_from_import(level: int, module_name: str, members: Iterable[str]) -> list[str]:
    """Return the modules that ``from module_name import members`` may load: each member may be a submodule."""
    name = "." * level + module_name
    return [name, *(f"{name}.{member}" if module_name else name + member for member in members)]


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
