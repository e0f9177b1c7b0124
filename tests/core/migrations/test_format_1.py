"""Directories of format 1 open, evaluate, report, resume and extend."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from tiny import load_weights

import emergent
from emergent import Run
from emergent.base import registry
from emergent.base.errors import RunMismatchError
from emergent.config.loader import Experiment
from emergent.config.schema import Settings
from emergent.migrations.defaults import FORMAT_1_CORE_DEFAULTS, FORMAT_1_DEFAULTS
from emergent.runs.checkpoints import Checkpoints
from emergent.runs.preparation import PreparedRun

OVERRIDES = {"table": ["data.meanings=animals.csv", "channel.wire.type=wire:Wire"]}
REPLACED_PRESETS = ["best/compositional"]
"""Presets that are defaults other experiments, as the changelog says. Their runs resume from their saved experiment."""


@pytest.fixture(autouse=True)
def copy_fixtures(use_tmp_directory):
    shutil.copytree(Path(__file__).with_name("format_1"), ".", dirs_exist_ok=True)
    Path("wire.txt").rename("wire.py")


@pytest.mark.parametrize("name", ["symbols", "graph", "dialogue", "spoken", "table", "attention"])
@pytest.mark.slow
def test_finished_run_evaluates_to_its_stored_accuracy_and_is_unmodified(name):
    run = Run(name, OVERRIDES.get(name, ()))
    stored = run.results.query("metric == 'accuracy' and stage == @run.info['stages'][-1]")
    evaluated = run.evaluate()
    assert len(stored)
    for _, row in stored.iterrows():
        errors = [results.value(row.condition, row.split, "standard_error") for results in (run, evaluated)]
        assert evaluated.value(row.condition, row.split) == pytest.approx(row.value, abs=3 * sum(errors) + 1e-6)
    assert f"{stored.value.iloc[0]:.3f}" in emergent.report(run).read_text()
    before = {path: path.read_bytes() for path in run.path.rglob("*.*") if path.suffix in (".csv", ".pt", ".json")}
    assert emergent.run(f"{name}.toml", out=name).results.equals(run.results)
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize("name", ["symbols", "graph", "spoken", "table", "attention"])
def test_speaker_reproduces_the_stored_lexicon(name):
    run = Run(name, OVERRIDES.get(name, ()))
    words = run.agent("speaker").speak(run.lexicon.drop(columns="message").to_dict("records"))
    assert words == [word.strip("[]") for word in run.lexicon.message]


@pytest.mark.parametrize(("name", "stage"), [("unfinished", "two"), ("population", "train")])
def test_unfinished_run_resumes_and_records_both_versions(name, stage):
    stored, started = torch.load(f"{name}/checkpoints/{stage}.40.pt"), {}

    class Recorder:
        passive = True

        @emergent.hook
        def on_stage(self, stage, step):
            state = {name: component.state_dict() for name, component in stage.scene.components().items()}
            started[stage.name, step] = {
                name: {key: value.clone() for key, value in component.items()} for name, component in state.items()
            }

    run = emergent.run(f"{name}.toml", out=name, hooks=[Recorder()])
    assert list(started) == [(stage, 40)]
    speaker = "speaker1" if name == "population" else "speaker"
    for component, key in [(f"{speaker}.speaker", "scores.weight"), (f"{speaker}.optimizer", "adam.mean0")]:
        assert torch.equal(started[stage, 40][component][key], stored["components"][component][key])
    if name == "unfinished":
        memory = stored["components"]["speaker.optimizer"]["_extra_state"]["memory"]
        assert torch.equal(started[stage, 40]["speaker.optimizer"]["memory.choices"], memory["choices"])
    assert list(run.log.query("stage == @stage and metric == 'reward'").step) == [40, 80, 120]
    assert run.info["versions"]["emergent-comm"] == "0.1.0" != run.info["resumed_with"][0]["emergent-comm"]
    assert emergent.run(f"{name}.toml", out=name).results.equals(run.results)
    with pytest.raises(RunMismatchError, match="32") as raised:
        emergent.run(f"{name}.toml", ["batch_size=8"], out=name)
    assert raised.value.full_key == "batch_size"


def test_reinforce_listener_is_still_trained_on_correct_answers():
    """In format 1 it was trained on the correct answers. In a new directory, the same file trains it by reward."""
    by_reward = {}

    class Recorder:
        passive = True

        @emergent.hook
        def on_step(self, step, rounds):
            by_reward[step] = rounds.answers[0].decisions is not None

    emergent.run("rewarded.toml", out="rewarded", hooks=[Recorder()])
    assert by_reward == dict.fromkeys(range(41, 121), False)
    by_reward.clear()
    emergent.extend("rewarded", 2, hooks=[Recorder()])
    assert by_reward == {121: False, 122: False}
    by_reward.clear()
    emergent.run("rewarded.toml", {"steps": 2}, out="new", hooks=[Recorder()])
    assert by_reward == {1: True, 2: True}


def test_run_keeps_the_core_defaults_of_format_1(monkeypatch):
    monkeypatch.setattr(Settings.model_fields["batch_size"], "default", 7)
    Path("symbols/checkpoints/train.pt").unlink()
    sizes = set()

    class Recorder:
        passive = True

        @emergent.hook
        def on_step(self, rounds):
            sizes.add(len(rounds.score))

    emergent.run("symbols.toml", out="symbols", hooks=[Recorder()])
    assert sizes == {FORMAT_1_CORE_DEFAULTS["batch_size"]} == {128}


def test_format_1_defaults_list_every_changed_default():
    for plugin, stored in json.loads(Path("defaults.json").read_text()).items():
        kind, name = plugin.split()
        fields = registry.load_plugin(kind, name).config_class().model_fields
        defaults = {key: fields[key].get_default(call_default_factory=True) for key in stored} | FORMAT_1_DEFAULTS.get(
            (kind, name), {}
        )
        assert json.loads(json.dumps({key: defaults[key] for key in stored})) == stored, plugin


def test_saved_experiment_keeps_its_plugin_defaults_in_a_new_directory():
    experiment = emergent.run("symbols/experiment.toml", out="new").info["experiment"]
    assert (experiment["speaker"]["spread"], experiment["listener"]["gain"]) == (0, 1)


def test_stored_preset_run_matches_the_current_preset():
    memo = {}
    for name, experiment in json.loads(Path("presets.json").read_text()).items():
        stored = {"began_in": 1, "experiment": experiment, "provenance": {}, "versions": {"emergent-comm": "0.1.0"}}
        prepared = PreparedRun.from_experiment(
            Experiment.load(experiment if name in REPLACED_PRESETS else name), 1, memo=memo
        )
        prepared.require_same_run(Path(name), stored)
        with pytest.raises(RunMismatchError) as raised:
            prepared.require_same_run(Path(name), stored, seed=1)
        assert raised.value.full_key == "seed"


def test_edited_plugin_prevents_reuse():
    Path("wire.py").write_text(Path("wire.py").read_text() + "        # Edited.\n")
    with pytest.raises(RunMismatchError, match="wire:Wire"):
        emergent.run("table.toml", out="table")


def test_finished_run_extends_and_loads():
    before = load_weights(Run("symbols"))
    student = emergent.run("symbols.toml", {"agents.speaker": {"load": "symbols", "frozen": True}}, out="pupil")
    assert student.lexicon.equals(Run("symbols").lexicon)
    extended = emergent.extend("symbols", 40)
    assert list(extended.log.query("metric == 'reward'").step) == [40, 80, 120, 160]
    first = Checkpoints(extended.path).load("train")["agents"]["speaker"]["speaker"]["weights"]["scores.weight"]
    assert torch.equal(first, before["speaker", "speaker", "scores.weight"])
    assert not torch.equal(first, load_weights(extended)["speaker", "speaker", "scores.weight"])


@pytest.mark.slow
def test_sweep_resumes_and_adds_seeds_with_its_original_defaults():
    stored = emergent.Sweep("sweep")
    assert (len(stored.failed), set(stored.results.seed)) == (1, {0})
    assert emergent.report(stored).stat().st_size
    resumed = emergent.sweep("sweep.toml", "sweep", ["seeds=3"])
    assert not resumed.failed
    assert resumed.results.query("seed == 0").equals(stored.results)
    experiments = [
        json.loads(path.read_text())["experiment"] for path in sorted(Path("sweep/cells").glob("*/run.json"))
    ]
    assert {experiment["optimizer"]["learning_rate"] for experiment in experiments} == {0.001}


def test_stored_setting_without_effect_does_not_prevent_reuse():
    for name, template in {"run.json": '"validation": {}', "experiment.toml": "validation = {}"}.items():
        path = Path("table", name)
        path.write_text(path.read_text().replace(template.format(0.1), template.format(0.3)))
    for _ in range(2):
        run = emergent.run("table/experiment.toml", OVERRIDES["table"], out="table")
    assert run.info["experiment"]["game"]["validation"] == 0.3
