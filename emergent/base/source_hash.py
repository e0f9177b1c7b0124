"""Hashes of code and of values, which decide whether a stored result may be reused.

A class or function that a module's file defines counts by that module's source (`source_files`). One that no file
determines, because a notebook, a running script or a factory function made it, is serialized by value.
"""

import dis
import hashlib
import sys
from annotationlib import ForwardRef
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial, reduce
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeAliasType, TypeVar
from uuid import uuid4
from weakref import WeakKeyDictionary

import cloudpickle
from pydantic import BaseModel

from emergent.base import source_files
from emergent.base.class_annotations import evaluate_annotations
from emergent.base.source_files import UnhashableSourceError, find_library_version, find_module_spec, hash_module

CODE_TYPES = (type, FunctionType, ModuleType, TypeAliasType)
CachedFunctionType = type(cache(len))


def hash_source(target: object) -> str:
    """Return a hash of the code of a class, function or module, or of an object's class and state.

    The top-level package that defines ``target`` counts by its source even if it is installed. If the code cannot be
    hashed, the result gives the reason and equals no other result.
    """
    return _compute_hash(target, _get_package(target))


def hash_value(value: object) -> str:
    """Return a hash of any value, as `hash_source` does, but with every installed package counted by its version."""
    return _compute_hash(value, "")


def hash_callback_source(callback: Callable[..., object]) -> str:
    """Return a hash of a callback's code. The values that it has captured count only by their classes."""
    return _compute_hash(callback, _get_package(callback), include_captured_values=False)


@cache
def hash_framework_source() -> str:
    """Return a hash of emergent's own files, which a researcher may edit in a clone. Parsing them would be slow."""
    checksum = hashlib.sha256()
    for package in source_files.FRAMEWORK_PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        for file in sorted(Path(spec.origin).parent.rglob("*.py")):
            checksum.update(file.read_bytes())
    return checksum.hexdigest()[:12]


def record_loaded_source(cls: type) -> None:
    """Record the source of the module that is defining ``cls``, so that an edit without a reload is detected."""
    package = _get_package(cls)
    if (spec := _get_file_spec(cls.__module__)) and find_library_version(cls.__module__, package) is None:
        with suppress(UnhashableSourceError):  # hash_source reports it.
            hash_module(spec, package)


def _get_package(target: object) -> str:
    owner = target if isinstance(target, type | FunctionType | MethodType) else type(target)
    return (owner.__module__ or "").partition(".")[0]


def _get_file_spec(module_name: str) -> ModuleSpec | None:
    """Return the spec of a module that was loaded from a file. A running script is excluded: it has arguments."""
    spec = getattr(sys.modules.get(module_name), "__spec__", None)
    return spec if spec and spec.has_location and module_name != "__main__" else None


def _compute_hash(value: object, plugin_package: str, include_captured_values: bool = True) -> str:
    try:
        return _Hasher(plugin_package, include_captured_values).compute_hash(value)
    except Exception as error:  # Serializing runs an object's own __reduce__, which may raise anything.
        return f"{uuid4().hex[:12]} (cannot be hashed: {error})"


class _Hasher(cloudpickle.Pickler):
    """Pickles into a hash. `persistent_id` replaces whatever would be pickled differently in another process."""

    def __init__(self, plugin_package: str, include_captured_values: bool) -> None:
        self.checksum = hashlib.sha256()
        super().__init__(SimpleNamespace(write=self.checksum.update), protocol=5)
        self.plugin_package, self.include_captured_values = plugin_package, include_captured_values
        self.code_objects: list[Any] = []
        self.code_indices: dict[int, int] = {}

    def compute_hash(self, value: object) -> str:
        """Return the hash of ``value`` and of all code that it references."""
        self.dump(value if self.include_captured_values else _strip_values(value))
        for code in self.code_objects:  # It grows during the loop.
            self.dump(self._describe_code(code))
        return self.checksum.hexdigest()[:12]

    def persistent_id(self, value: Any) -> object:
        """Return a substitute to pickle for ``value``, or None to pickle ``value`` itself."""
        if isinstance(value, CODE_TYPES):
            if id(value) not in self.code_indices:
                self.code_indices[id(value)] = len(self.code_objects)
                self.code_objects.append(value)
            return self.code_indices[id(value)]
        if type(value).__name__ == "lazy_import":  # Python 3.15. Only its repr names the module without loading it.
            return self._hash_import(repr(value).split("'")[1])
        return _normalize_value(value)

    def _describe_code(self, code: Any) -> list[Any]:
        if isinstance(code, ModuleType):
            return self._describe_module(code)
        # functools.wraps overwrites a function's __module__ and __qualname__.
        is_function = isinstance(code, FunctionType)
        module_name = code.__globals__.get("__name__", "") if is_function else code.__module__
        name = code.__code__.co_qualname if is_function else getattr(code, "__qualname__", code.__name__)
        module = sys.modules.get(module_name)
        is_global = (
            reduce(lambda owner, part: getattr(owner, "__dict__", {}).get(part), name.split("."), module) is code
        )
        if (version := find_library_version(module_name, self.plugin_package)) is not None:
            if is_function and not is_global:  # A decorator's wrapper holds the user's function.
                return [module_name, name, version, self._get_captured_values(code)]
            if is_global or not isinstance(code, type) or not issubclass(code, BaseModel):  # See create_model.
                return [module_name, name, version]
        spec = _get_file_spec(module_name) if version is None else None
        source = hash_module(spec, self.plugin_package) if spec else None
        if source and is_global:
            return [name, source]
        if not is_function:
            return [name, source, *(_describe_class(code) if isinstance(code, type) else [code.__value__])]
        is_covered_by_source = source and code.__globals__ is vars(module)
        references = source if is_covered_by_source else self._find_references(code)
        return [code.__code__, references, self._get_captured_values(code)]

    def _describe_module(self, module: ModuleType) -> list[Any]:
        """Return a library's version, or hashes of a user's module and all submodules, which its attributes expose."""
        if (version := find_library_version(module.__name__, self.plugin_package)) is not None:
            return [module.__name__, version]
        if not module.__spec__:
            raise UnhashableSourceError(f"the module {module.__name__} has no file")
        submodules = [
            ".".join([module.__name__, *file.relative_to(directory).with_suffix("").parts]).removesuffix(".__init__")
            for directory in getattr(module, "__path__", ())
            for file in sorted(Path(directory).rglob("*.py"))
        ]
        return [hash_module(module.__spec__, self.plugin_package), *map(self._hash_import, submodules)]

    def _hash_import(self, name: str) -> str:
        """Return the hash or version of the module, or module member, ``name``. It is empty if that is missing."""
        if (version := find_library_version(name, self.plugin_package)) is not None:
            return version
        spec = find_module_spec(name) or find_module_spec(name.rpartition(".")[0])
        return hash_module(spec, self.plugin_package) if spec else ""

    def _get_captured_values(self, function: FunctionType) -> list[Any]:
        values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values(), *vars(function).values()]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The variable is unbound.
                values.append(cell.cell_contents)
        return values if self.include_captured_values else [_strip_values(value) for value in values]

    def _find_references(self, function: FunctionType) -> list[Any]:
        """Return the global variables that a function without a source file reads, and hashes of its imports."""
        names, imports = set(), []
        instructions = list(_list_instructions(function.__code__))
        for index, instruction in enumerate(instructions):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.add(instruction.argval)
            elif instruction.opname == "IMPORT_NAME":
                level, members = instructions[index - 2].argval, instructions[index - 1].argval
                imports += source_files.expand_from_import(level, instruction.argval, members or ())
        modules = source_files.resolve_imports(imports, function.__globals__.get("__package__"))
        variables = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
        return [variables, *map(self._hash_import, modules)]


def _list_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (instruction for instruction in dis.get_instructions(code) if instruction.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_instructions(constant)


def _strip_values(value: Any) -> object:
    """Return the code in ``value`` without its data: for an instance, its class."""
    if isinstance(value, MethodType):
        return [value.__func__, _strip_values(value.__self__)]
    if isinstance(value, partial):
        return [_strip_values(part) for part in (value.func, *value.args, *value.keywords.values())]
    return value if isinstance(value, (*CODE_TYPES, CachedFunctionType)) else type(value)


def _describe_class(cls: type) -> list[Any]:
    """Return bases, members and annotations, without what Python, abc and pydantic generate."""
    members = {
        name: value
        for name, value in vars(cls).items()
        if not name.startswith(("__annotate", "_abc_"))
        and (not name.startswith("__") or isinstance(value, FunctionType | staticmethod | classmethod))
    }
    if issubclass(cls, BaseModel):  # pydantic moves defaults out of the class.
        cls.model_rebuild(raise_errors=False)  # Resolves forward references, which its first use would do later.
        for name, field in cls.model_fields.items():
            members[name] = [field.annotation, field.metadata, field.default, field.default_factory]
        for name, private in cls.__private_attributes__.items():
            members[name] = [private.default, private.default_factory]
    return [cls.__bases__, members, evaluate_annotations(cls)]


def _normalize_value(value: Any) -> object:
    """Return an equivalent of ``value`` whose pickle depends only on its content, or None if its own does."""
    numpy, torch, pandas = map(sys.modules.get, ("numpy", "torch", "pandas"))
    if type(value) is str:  # pickle writes equal strings and tuples differently if they are one object.
        return sys.intern(value)
    if type(value) is tuple:
        return ["tuple", *value]
    if type(value) in (set, frozenset):
        return ["set", *sorted(value, key=repr)]
    if isinstance(value, CodeType):  # Without its file name and line numbers.
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable]
    if isinstance(value, CachedFunctionType):
        return [value.__wrapped__]
    if isinstance(value, WeakKeyDictionary):  # A cache, as in singledispatch: garbage collection changes its content.
        return "weak references"
    if isinstance(value, TypeVar | ForwardRef):
        return repr(value)
    if isinstance(value, BaseModel):  # Without the record of which fields were given explicitly.
        return [type(value), dict(value), value.__pydantic_private__]
    if torch and isinstance(value, torch.Tensor):
        flat = value.detach().to_dense().resolve_conj().cpu().flatten().clone(memory_format=torch.contiguous_format)
        return [str(value.dtype), list(value.shape), flat.view(torch.uint8).numpy()]
    if numpy and type(value) in (numpy.ndarray, numpy.memmap):
        is_binary = not value.dtype.hasobject and value.dtype.kind != "T"
        content = hashlib.sha256(value.tobytes()).digest() if is_binary else value.tolist()
        return [str(value.dtype), list(value.shape), content]
    if pandas and isinstance(value, pandas.DataFrame):  # Its own pickle depends on how columns are grouped in memory.
        return [value.columns, value.index, *(column.array for _, column in value.items())]
    return None
