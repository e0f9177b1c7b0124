"""Imports a ``module:Class`` plugin from an experiment's directory, and reloads it after an edit."""

import importlib
import pkgutil
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from emergent.base.errors import PluginError, suggest
from emergent.base.source_files import UnhashableSourceError, find_dependencies, find_module_spec

_imported_modules: dict[Path, dict[str, tuple[Path, bytes]]] = {}
"""For the directory of the latest import: the file and content of each module that was imported from it."""


class _SiblingFinder:
    """Finds the modules that a plugin imports inside a function, after their directory has left `sys.path`."""

    def __init__(self) -> None:
        self.directories: dict[str, list[str]] = {}
        """The search path of each top-level module."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Return the spec of a recorded module, or None. This implements `importlib.abc.MetaPathFinder`."""
        return PathFinder.find_spec(name, self.directories[name]) if name in self.directories else None


_sibling_finder = _SiblingFinder()


def import_class(name: str, directory: Path) -> Any:
    """Import and return the class ``name``.

    Args:
        name: A reference of the form ``module:Class``.
        directory: Searched after `sys.path` and before the working directory.

    Raises:
        PluginError: The module cannot be imported, or has no such attribute.
    """
    _unload_stale_modules(directory)
    module_name, _, class_name = name.partition(":")
    original_path, original_dont_write_bytecode = list(sys.path), sys.dont_write_bytecode
    preloaded_names = set(sys.modules)
    search_directories = [directory, Path.cwd()]
    files: dict[str, Path] = {}
    sys.path += map(str, search_directories)
    sys.dont_write_bytecode = True  # The bytecode cache misses an edit of the same size within the same second.
    try:
        plugin_class = pkgutil.resolve_name(name)
        if set(sys.modules) - preloaded_names:
            files = _find_imported_files(module_name)
        return plugin_class
    except AttributeError as error:
        members = vars(sys.modules[module_name]) if module_name in sys.modules else {}
        class_names = [member for member in members if member[0].isupper()]
        hint = suggest(class_name, class_names) if class_names else f"check the module '{module_name}'"
        raise PluginError(f"cannot load '{name}': {error}; {hint}", "type") from None
    except (ImportError, ValueError) as error:
        raise PluginError(f"cannot load '{name}': {error}; install it, or put it in {directory}", "type") from None
    finally:
        sys.path[:], sys.dont_write_bytecode = original_path, original_dont_write_bytecode
        for loaded_name in set(sys.modules) - preloaded_names:
            files[loaded_name] = Path(getattr(sys.modules[loaded_name], "__file__", None) or "")
        new_files = {module: file for module, file in files.items() if module not in preloaded_names}
        _record_imports(directory, new_files, search_directories)


def _find_imported_files(module_name: str) -> dict[str, Path]:
    """Return the user's files that a module imports, including those that it has not loaded yet."""
    with suppress(UnhashableSourceError):
        if spec := find_module_spec(module_name):
            return find_dependencies(spec)[0]
    return {}


def _record_imports(directory: Path, files: dict[str, Path], search_directories: list[Path]) -> None:
    """Record the content of those ``files`` that are in ``search_directories``, and keep them importable."""
    for name, file in files.items():
        package = name.partition(".")[0]
        if any(file == root / f"{package}.py" or file.is_relative_to(root / package) for root in search_directories):
            _imported_modules.setdefault(directory, {})[name] = (file, file.read_bytes())
            _sibling_finder.directories[package] = list(map(str, search_directories))
    if _sibling_finder.directories and _sibling_finder not in sys.meta_path:
        sys.meta_path.append(_sibling_finder)


def _unload_stale_modules(current_directory: Path) -> None:
    """Unload the modules of a directory if one was edited, or if they could shadow those of ``current_directory``."""
    for directory, modules in list(_imported_modules.items()):
        edited_files = [file for file, source in modules.values() if not file.is_file() or file.read_bytes() != source]
        for file in edited_files:
            with suppress(OSError):  # An import inside a function may have cached the old bytecode.
                Path(cache_from_source(str(file))).unlink()
        if edited_files or directory != current_directory:
            for name in _imported_modules.pop(directory):
                sys.modules.pop(name, None)
                _sibling_finder.directories.pop(name.partition(".")[0], None)
    importlib.invalidate_caches()
