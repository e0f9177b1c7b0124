"""What the source hash includes, and what it ignores."""

import importlib
import os
import subprocess
import sys
import types
from pathlib import Path

import pytest

from emergent.base.source_hash import hash_source

PLUGIN = "import emergent\n{imports}\nclass Example(emergent.Channel):\n    def gain(self):\n        {body}\n"


@pytest.fixture(autouse=True)
def configure_import_path(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "target")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    unload_modules()


def unload_modules():
    for name in [name for name in sys.modules if name.startswith("user_")]:
        del sys.modules[name]


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    importlib.invalidate_caches()


def hash_after_import(files, module_name="user_plugin"):
    write_files(files)
    unload_modules()
    return hash_source(importlib.import_module(module_name).Example)


def hash_cell(source):
    namespace = {"__name__": "notebook"}
    exec(source, namespace)
    return hash_source(namespace["Example"])


def describe_distribution(version, source):
    """Return the files that `pip install --target target` would write."""
    return {
        "target/user_library/__init__.py": source,
        "target/other_name-1.dist-info/METADATA": f"Name: other-name\nVersion: {version}\n",
        "target/other_name-1.dist-info/RECORD": "user_library/__init__.py,,\n",
    }


@pytest.mark.parametrize(
    "statement",
    [
        "import user_package.inner.relay",
        "from user_package.inner import relay",
        "from user_package.inner.relay import GAIN",
        "__import__('user_package.inner.relay')",
    ],
)
def test_hash_includes_transitive_imports_without_loading_them(statement):
    files = {
        "user_plugin.py": PLUGIN.format(imports="", body=statement),
        "user_package/__init__.py": "",
        "user_package/inner/relay.py": "from ..gains import GAIN",
        "user_package/gains.py": "GAIN = 1",
    }
    original = hash_after_import(files)
    assert hash_after_import({"user_package/unused.py": "GAIN = 2"}) == original
    assert hash_after_import({"user_package/gains.py": '"""Docstring."""\nGAIN = (1)  # Comment.'}) == original
    assert hash_after_import({"user_package/gains.py": "GAIN = 0"}) != original
    assert "user_package" not in sys.modules


def test_library_in_target_directory_is_hashed_by_version():
    plugin = {"user_plugin.py": PLUGIN.format(imports="import user_library", body="pass")}
    original = hash_after_import(plugin | describe_distribution("1.0", "GAIN = 1"))
    assert hash_after_import(describe_distribution("1.0", "GAIN = 0")) == original
    assert hash_after_import(describe_distribution("1.1", "GAIN = 0")) != original


def test_installed_plugin_is_hashed_by_source():
    hashes = [
        hash_after_import(describe_distribution("1.0", PLUGIN.format(imports="", body=body)), "user_library")
        for body in ("return 1", "return 1", "return 0")
    ]
    assert hashes[0] == hashes[1] != hashes[2]


def test_edited_module_is_unhashable_until_it_and_its_importer_are_reloaded():
    plugin = PLUGIN.format(imports="from user_helper import GAIN", body="return GAIN")
    write_files({"user_plugin.py": plugin, "user_helper.py": "GAIN = 1"})
    module = importlib.import_module("user_plugin")
    write_files({"user_helper.py": "GAIN = 0"})
    assert "user_helper.py" in hash_source(module.Example)
    assert "user_plugin" not in hash_source(module.Example)
    assert hash_source(module.Example) != hash_source(module.Example)
    importlib.reload(sys.modules["user_helper"])
    assert "user_helper.py" in hash_source(module.Example)
    assert "user_plugin" in hash_source(module.Example)
    old_class = module.Example
    reloaded = hash_source(importlib.reload(module).Example)
    assert hash_source(old_class) != reloaded == hash_after_import({})


def test_classes_from_one_factory_differ_by_attributes_and_captured_values():
    def make_class(kernel_size, gain):
        class Example:
            size = kernel_size

            def get_gain(self):
                return gain

        return Example

    hashes = [hash_source(make_class(*values)) for values in [((1, 11), 1), ((1, 11), 1), ((11, 1), 1), ((1, 11), 0)]]
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3


REFERENCES = {
    "vectorize": ("f = numpy.vectorize(lambda x: {})", "f(1)"),
    "singledispatch": ("f = functools.singledispatch(lambda x: 1)\nf.register(int, lambda x: {})", "f(1)"),
    "cache": ("@functools.cache\ndef f(): return {}", "f()"),
    "library decorator": ("@torch.no_grad()\ndef f(): return {}", "f()"),
    "default factory": ("table = collections.defaultdict(lambda: {})", "table['a']"),
    "function attribute": ("def f(): pass\nf.gain = {}", "f.gain"),
    "nested function": ("GAIN = {}", "(lambda: GAIN)()"),
    "tensor": ("GAIN = torch.tensor([{}.0])", "GAIN"),
    "property": ("class Base:\n  @property\n  def gain(self): return {}", "Base().gain"),
    "model default": ("class Settings(pydantic.BaseModel):\n  gain: int = {}", "Settings().gain"),
    "created model": ("Settings = pydantic.create_model('Settings', gain=(int, {}))", "Settings().gain"),
}


@pytest.mark.parametrize(("definition", "expression"), REFERENCES.values(), ids=REFERENCES)
def test_notebook_class_hash_includes_referenced_globals(definition, expression):
    header = "import collections, functools, numpy, pydantic, torch"
    cells = [
        f"{header}\n{definition.format(gain)}\nclass Example:\n  def gain(self): {expression}" for gain in (1, 1, 0)
    ]
    assert hash_cell(cells[0]) == hash_cell(cells[1]) != hash_cell(cells[2])


@pytest.mark.parametrize(
    ("imports", "body"), [("", "from user_package import gains"), ("import user_package.gains", "user_package.gains")]
)
def test_notebook_class_hash_includes_imported_files(imports, body):
    hashes = []
    for gain in (1, 1, 0):
        write_files({"user_package/__init__.py": "", "user_package/gains.py": f"GAIN = {gain}"})
        unload_modules()
        hashes.append(hash_cell(PLUGIN.format(imports=imports, body=body)))
    assert hashes[0] == hashes[1] != hashes[2]


def test_hash_ignores_global_with_the_name_of_an_attribute():
    cell = "data = {}\nclass Example:\n  def forward(self, signal): return signal.data"
    assert hash_cell(cell.format(1)) == hash_cell(cell.format(2))


def test_object_is_hashed_by_state_unless_unpicklable():
    hashes = [hash_source(types.SimpleNamespace(step=step)) for step in (6, 6, 12)]
    assert hashes[0] == hashes[1] != hashes[2]
    unpicklable = types.SimpleNamespace(steps=(step for step in range(3)))
    assert hash_source(unpicklable) != hash_source(unpicklable)


SCRIPT = """
import dataclasses, enum, sys, typing
import emergent
from emergent.base.source_hash import hash_source
GAIN, NAMES = int(sys.argv[1]), {"a", "b", "c", "d"}
class Mode(enum.Enum):
    LOUD = 1
class Pair(typing.NamedTuple):
    first: int = 0
@dataclasses.dataclass
class Box[T]:
    items: list[T] = dataclasses.field(default_factory=list)
class Settings(emergent.Config):
    kind: typing.Literal["a", "b"] | None = None
class Example(emergent.Plugin):
    config: Settings
    def gain(self, name):
        super().build()
        return GAIN, NAMES, name in {"x", "y", "z"}, Mode.LOUD, Pair(), Box()
before = hash_source(Example)
Example().gain("x")
assert hash_source(Example) == before, before
print(before)
"""


def test_script_class_hash_ignores_unrelated_lines_and_process_but_not_arguments():
    def run_script(file_name, source, gain, hash_seed):
        Path(file_name).write_text(source)
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, file_name, gain], env=environment)

    original = run_script("train.py", SCRIPT, "1", "1")
    assert run_script("renamed.py", f"title = 'a'\n{SCRIPT}\nlen(title)", "1", "2") == original
    assert run_script("train.py", SCRIPT, "0", "1") != original
