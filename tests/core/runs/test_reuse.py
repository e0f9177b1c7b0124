"""A stored result is reused only if all settings, code and data that it depends on are unchanged."""

import subprocess
import sys
import types
from pathlib import Path

import pytest
import torch
from tiny import SYMBOLS, assert_same_run, build_plan, load_weights, write_audio

import emergent
from emergent import Run, UserError
from emergent.base.errors import RunDirectoryError, RunMismatchError
from emergent.config.loader import Experiment
from emergent.runs.checkpoints import Checkpoints
from emergent.runs.preparation import make_plan

WIRE = """
import emergent
import helper
from base import Base

class Wire(Base):
    def forward(self, signal):
        import late
        return signal.with_data(signal.data * self.gain() * helper.gain() * late.GAIN * 1)
"""
FILES = {
    "mine.py": WIRE,
    "helper.py": "TABLE = {'gain': 1}\ndef gain():\n    return TABLE['gain']\n",
    "base.py": "import emergent\nclass Base(emergent.Channel):\n    def gain(self):\n        return 1\n",
    "late.py": "GAIN = 1\n",
}
WIRE_EXPERIMENT = SYMBOLS | {"channel": {"order": ["wire"], "wire": {"type": "mine:Wire"}}}


def set_gain_to_zero(name):
    """Replace the file's last 1 by 0. Its size stays the same, and so does its mtime to the second."""
    text = Path(name).read_text()
    Path(name).write_text(text[::-1].replace("1", "0", 1)[::-1])


@pytest.fixture
def plugin_files():
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_edit_to_any_plugin_module_invalidates_runs_and_shared_stages(plugin_files, name):
    first = emergent.run(WIRE_EXPERIMENT, out="first", share="shared")
    assert_same_run(first, emergent.run(WIRE_EXPERIMENT, out="second", share="shared"))
    set_gain_to_zero(name)
    with pytest.raises(RunMismatchError, match="mine:Wire"):
        emergent.run(WIRE_EXPERIMENT, out="first")
    edited = emergent.run(WIRE_EXPERIMENT, out="edited", share="shared")
    assert_same_run(edited, emergent.run(WIRE_EXPERIMENT, out="unshared"))
    assert not edited.log.equals(first.log)
    assert len(list(Path("shared/checkpoints").iterdir())) == 2


LAZY = {
    "a module": ("lazy import helper", "helper.gain()", "helper.py"),
    "a name": ("lazy from helper import gain", "gain()", "helper.py"),
    "a submodule": ("lazy import parts.gains", "parts.gains.GAIN", "parts/gains.py"),
    "a chain": ("lazy import relay", "relay.gain()", "helper.py"),
}


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports came with Python 3.15")
@pytest.mark.parametrize(("line", "gain", "edited"), LAZY.values(), ids=LAZY)
def test_lazy_import_resolves_beside_the_experiment_and_is_hashed(plugin_files, line, gain, edited):
    Path("relay.py").write_text("lazy from helper import gain")
    Path("parts").mkdir(exist_ok=True)
    Path("parts/__init__.py").touch()
    Path("parts/gains.py").write_text("GAIN = 1")
    Path("mine.py").write_text(
        f"import emergent\nlazy import not_installed\n{line}\nclass Wire(emergent.Channel):\n"
        f"  def forward(self, signal): return signal.with_data(signal.data * {gain})"
    )
    first = emergent.run(WIRE_EXPERIMENT, out="run")
    assert emergent.run(WIRE_EXPERIMENT, out="run").results.equals(first.results)
    set_gain_to_zero(edited)
    with pytest.raises(RunMismatchError, match="mine:Wire"):
        emergent.run(WIRE_EXPERIMENT, out="run")


SETTINGS = {
    "a method": "class Settings(emergent.Config):\n  def gain(self): return 1",
    "private": "class Settings(emergent.Config):\n  _gain: float = 1\n  def gain(self): return self._gain",
    "a field's class": """
class Inner(emergent.Config):
  def gain(self): return 1
type Inners = list[Inner]
class Settings(emergent.Config):
  inners: Inners = pydantic.Field([{}], validate_default=True)
  def gain(self): return self.inners[0].gain()""",
    "a class further down": """
class Settings(emergent.Config):
  inner: "Inner" = pydantic.Field({}, validate_default=True)
  def gain(self): return self.inner.gain()
class Inner(emergent.Config):
  def gain(self): return 1""",
    "another model's default": """
class Other(pydantic.BaseModel):
  gain: float = 1
class Settings(emergent.Config):
  def gain(self): return Other().gain""",
}
CONFIGURED = """
class Wire(emergent.Channel):
    config: Settings
    other: NotDefined
    def forward(self, signal): return signal.with_data(signal.data * self.config.gain())
"""
HEADERS = ["import emergent, pydantic\n", "from __future__ import annotations\nimport emergent, pydantic\n"]


@pytest.mark.parametrize("header", HEADERS, ids=["deferred", "text"])
@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_config_class_code_is_hashed_without_line_numbers(header, settings):
    Path("mine.py").write_text(header + settings + CONFIGURED)
    first = emergent.run(WIRE_EXPERIMENT, out="run")
    Path("mine.py").write_text("# A comment.\n" + header + settings + CONFIGURED)
    assert emergent.run(WIRE_EXPERIMENT, out="run").results.equals(first.results)
    set_gain_to_zero("mine.py")
    with pytest.raises(RunMismatchError, match="mine:Wire"):
        emergent.run(WIRE_EXPERIMENT, out="run")


@pytest.mark.parametrize("header", HEADERS, ids=["deferred", "text"])
def test_config_class_defined_after_its_plugin_is_rejected(header):
    Path("mine.py").write_text(header + CONFIGURED + SETTINGS["a method"])
    with pytest.raises(UserError, match="Wire"):
        emergent.run(WIRE_EXPERIMENT, out="run")


def test_comment_does_not_change_the_source_hash(plugin_files):
    first = emergent.run(WIRE_EXPERIMENT, out="run")
    Path("mine.py").write_text("# A comment.\n" + WIRE)
    assert emergent.run(WIRE_EXPERIMENT, out="run").results.equals(first.results)


NOTEBOOK_CELL = """
import emergent
GAIN = {gain}
class Base(emergent.Channel):
    def scale(self):
        return {scale}
class Wire(Base):
    def forward(self, signal):
        return signal.with_data(signal.data * GAIN * self.scale())
"""


@pytest.mark.parametrize("edit", [{"gain": 0}, {"scale": 0}])
def test_edit_to_a_notebook_class_prevents_reuse(monkeypatch, edit):
    monkeypatch.setitem(sys.modules, "notebook", notebook := types.ModuleType("notebook"))

    def run_notebook(**values):
        if values:
            exec(NOTEBOOK_CELL.format(**values), vars(notebook))
        return emergent.run(SYMBOLS, {"channel": {"order": ["wire"], "wire": {"type": notebook.Wire}}}, out="run")

    first = run_notebook(gain=1, scale=1)
    assert run_notebook().results.equals(first.results)
    assert run_notebook(gain=1, scale=1).results.equals(first.results)
    with pytest.raises(RunMismatchError, match="notebook:Wire"):
        run_notebook(**{"gain": 1, "scale": 1} | edit)


@pytest.mark.parametrize(
    "gain", ["importlib.import_module('late').GAIN", "self.loaded.GAIN"], ids=["named", "kept from build"]
)
@pytest.mark.slow
def test_module_loaded_by_importlib_is_hashed(plugin_files, gain):
    build = "self.loaded = importlib.import_module('LATE'.lower())" if "loaded" in gain else "pass"
    Path("mine.py").write_text(
        f"import importlib, emergent\nclass Wire(emergent.Channel):\n  def build(self): {build}\n"
        f"  def forward(self, signal): return signal.with_data(signal.data * {gain})"
    )
    command = [sys.executable, "-B", "-c", f"import emergent; emergent.run({WIRE_EXPERIMENT}, out='run')"]
    subprocess.run(command, check=True)
    set_gain_to_zero("late.py")
    assert b"mine:Wire" in subprocess.run(command, capture_output=True, check=False).stderr


def test_evaluation_provenance_marks_changed_code(plugin_files):
    def get_code_provenance():
        results = Run("run", {"channel.wire.type": "mine:Wire"}).evaluate()
        return results.folder.read_json("evaluation.json")["provenance"]["the code of mine:Wire"]

    emergent.run(WIRE_EXPERIMENT, out="run")
    assert "changed" not in get_code_provenance()
    set_gain_to_zero("mine.py")
    assert get_code_provenance().endswith("changed since the run")


class FileGainChannel(emergent.Channel):
    def build(self):
        self.gain = float(self.setup.data("gain").read_text())

    def forward(self, signal):
        return signal.with_data(signal.data * self.gain)


class DescribesWithoutChecksum(FileGainChannel):
    def build(self):
        super().build()
        self.provenance["gain"] = "one number"


class RecordsChecksum(FileGainChannel):
    def build(self):
        super().build()
        self.provenance["gain"] = f"one number (checksum {emergent.digest(self.gain)})"


def test_data_is_not_checksummed_again_if_the_plugin_records_a_checksum():
    Path("gain.txt").write_text("1")
    overrides = {"channel": {"order": ["reads"], "reads": {"type": RecordsChecksum}}, "data.gain": "gain.txt"}
    assert [name for name in build_plan(SYMBOLS, overrides).builder.provenance if "gain" in name] == ["gain"]


@pytest.mark.parametrize("channel_class", [FileGainChannel, DescribesWithoutChecksum])
def test_change_to_plugin_data_prevents_reuse(channel_class):
    overrides = {"channel": {"order": ["reads"], "reads": {"type": channel_class}}, "data.gain": "gain.txt"}
    Path("gain.txt").write_text("1")
    emergent.run(SYMBOLS, overrides, out="run")
    Path("gain.txt").write_text("0")
    with pytest.raises(RunMismatchError, match="the content of gain"):
        emergent.run(SYMBOLS, overrides, out="run")


class SeededGame(emergent.Game):
    def build(self):
        self.attributes = {"side": ["0", "1"]}
        self.splits = {"train": torch.tensor([[0], [1]])}
        self.corpus = self.setup.shared("corpus", object)


class ShareableGame(SeededGame):
    shareable = True


class OverridingGame(ShareableGame):
    def build(self):
        super().build()


class SeededChannel(emergent.Channel):
    def build(self):
        self.corpus = self.setup.shared("table", object)

    def forward(self, signal):
        return signal


class ShareableChannel(SeededChannel):
    shareable = True


@pytest.mark.parametrize(
    ("game_class", "channel_class", "is_shared"),
    [
        (ShareableGame, ShareableChannel, True),
        (SeededGame, SeededChannel, False),
        (OverridingGame, SeededChannel, False),
    ],
)
def test_runs_share_only_what_is_declared_shareable(game_class, channel_class, is_shared):
    experiment = SYMBOLS | {
        "game": {"type": game_class},
        "channel": {"order": ["seeded"], "seeded": {"type": channel_class}},
    }
    memo = {}
    plans = [make_plan(Experiment.load(experiment, {"seed": seed}), memo) for seed in (0, 1)]
    first_game, second_game = (plan.stages[0].scene.game for plan in plans)
    assert (first_game is second_game) == is_shared
    assert (first_game.corpus is second_game.corpus) == is_shared
    corpora = [
        [id(plugin.corpus) for plugin in plan.builder.plugins if isinstance(plugin, SeededChannel)] for plan in plans
    ]
    assert len(corpora[0]) > len(set(corpora[0])) == 1
    assert (corpora[0] == corpora[1]) == is_shared


def test_recogniser_is_refitted_after_an_edit_to_an_upstream_stage(plugin_files):
    channel = {"order": ["voice", "wire", "features", "recogniser"], "wire": {"type": "mine:Wire"}}
    channel |= {
        "voice": {"type": "espeak"},
        "features": {"type": "mel"},
        "recogniser": {"type": "phonerec", "steps": 2},
    }
    first = emergent.run(SYMBOLS, {"channel": channel, "steps": 0}, out="first")
    set_gain_to_zero("helper.py")
    second = emergent.run(SYMBOLS, {"channel": channel, "steps": 0}, out="second")
    (before,), (after,) = (Checkpoints(run.path).load("channel.fitted").values() for run in (first, second))
    assert not torch.equal(before["scores.weight"], after["scores.weight"])


def test_shared_stage_key_includes_the_loaded_agent():
    parents = emergent.run(SYMBOLS, {"population.sizes.speaker": 2}, out="parents")
    for name in ("speaker1", "speaker2"):
        overrides = {"population.sizes.speaker": 2, f"agents.{name}.load": parents.path}
        assert_same_run(emergent.run(SYMBOLS, overrides, share="shared"), emergent.run(SYMBOLS, overrides, out=name))
    assert len(list(Path("shared/checkpoints").iterdir())) == 2


def test_saved_experiment_includes_core_defaults():
    experiment = build_plan({"steps": 1}).resolved_config.to_dict()
    assert {"batch_size", "validate_every", "checkpoint_every", "step_scale"} <= set(experiment)
    assert experiment["evaluation"] == {"standard_error": 0.002, "min_rounds": 1000}


def test_checkpoint_with_zeroed_bytes_is_rejected_and_retrained():
    expected = load_weights(emergent.run(SYMBOLS, out="run"))
    path = Path("run/checkpoints/train.pt")
    content = path.read_bytes()
    start = content.index(expected["speaker", "speaker", "cell.weight_hh"].numpy().tobytes())
    path.write_bytes(content[:start] + bytes(64) + content[start + 64 :])
    with pytest.raises(RunDirectoryError, match=r"train\.pt"):
        Run("run").evaluate()
    torch.testing.assert_close(load_weights(emergent.run(SYMBOLS, out="run")), expected, rtol=0, atol=0)


def test_evaluation_excludes_noise_clips_used_in_training():
    for index in range(12):
        write_audio(Path(f"corpus/{'street' if index < 8 else 'park'}/{'r' * (index + 1)}.wav"), seconds=3)
    clips = {"trained": set(), "tested": set()}

    class RecordClips:
        @emergent.hook
        def on_step(self, rounds):
            clips["trained"].update(rounds.turns[0].heard.notes["clip"])

        @emergent.hook
        def on_rounds(self, rounds):
            clips["tested"].update(name.partition("/")[2] for name in rounds.turns[0].heard.notes["clip"])

    overrides = {"data.noise": "corpus/street", "evaluation.conditions": ["meeting"], "evaluation.splits": ["train"]}
    run = emergent.run(
        SYMBOLS | {"extends": "acoustic/e2e"}, overrides | {"speaker.vocabulary": 3}, hooks=[RecordClips()]
    )
    clips["tested"].clear()
    run.evaluate(["data.noise=corpus"], hooks=[RecordClips()])
    assert len(clips["trained"]) >= 5
    assert clips["tested"]
    assert not clips["trained"] & clips["tested"]
