"""Directories of format 2 open, evaluate, report, resume and extend."""

import runpy
import shutil
from pathlib import Path

import pytest
import torch
from tiny import load_weights

import emergent
from emergent import Run
from emergent.base.errors import DataError, RunMismatchError
from emergent.config.loader import Experiment
from emergent.migrations.defaults import add_plugin_defaults
from emergent.runs.preparation import make_plan
from emergent.runs.probes.component import ProbeError

TRUST = ["listener.type=flat:Flat"]
PLUGIN_TYPE = "flat:Flat"


@pytest.fixture(autouse=True)
def copy_fixtures(use_tmp_directory):
    shutil.copytree(Path(__file__).with_name("format_2"), ".", dirs_exist_ok=True)
    Path("flat.txt").rename("flat.py")


def create_hook(name, *arguments):
    return runpy.run_path("flat.py", run_name="flat_hooks")[name](*arguments)


def edit_listener(suffix):
    Path("flat.py").write_text(Path("flat.py").read_text().replace("flatten(1))", f"flatten(1)){suffix}"))


def list_logged_steps(run, stage="train"):
    return list(run.log[(run.log.stage == stage) & (run.log.metric == "reward")].step)


@pytest.mark.parametrize("name", ["symbols", "stages", "steered", "plugin"])
def test_finished_run_evaluates_to_its_stored_accuracy_and_reports(name):
    run = Run(name, TRUST if name == "plugin" else ())
    assert run.evaluate().value("symbols") == pytest.approx(run.value("symbols"))
    assert run.agent("speaker").speak(run.lexicon.drop(columns="message").to_dict("records")) == list(
        run.lexicon.message
    )
    assert f"{run.value('symbols'):.3f}" in emergent.report(run).read_text()


@pytest.mark.parametrize("name", ["symbols", "stages"])
def test_finished_run_is_reused_without_a_write(name):
    before = {path: path.read_bytes() for path in Path(name).rglob("*.*") if path.suffix != ".toml"}
    emergent.run(f"{name}.toml", out=name)
    assert before == {path: path.read_bytes() for path in before}


def test_interrupted_run_resumes_to_the_weights_of_the_finished_one():
    run = emergent.run("stages.toml", out="stages_unfinished")
    assert list_logged_steps(run, "two") == [40, 80, 120]
    assert (run.info["format"], run.info["began_in"]) == (3, 2)
    torch.testing.assert_close(load_weights(run), load_weights(Run("stages")), rtol=0, atol=0.02)


@pytest.mark.parametrize(("name", "expected_steps"), [("symbols", [40, 80, 120, 160]), ("steered", [40, 80, 120])])
def test_finished_run_extends(name, expected_steps):
    assert list_logged_steps(emergent.extend(name, 40)) == expected_steps


def test_run_with_a_plugin_extends():
    with pytest.warns(UserWarning, match=PLUGIN_TYPE):
        assert list_logged_steps(emergent.extend("plugin", 40, TRUST)) == [40, 80, 120, 160]


@pytest.mark.parametrize("name", ["plugin", "plugin_unfinished"])
def test_plugin_is_accepted_once_and_its_hash_counts_from_then_on(name):
    with pytest.warns(UserWarning, match=PLUGIN_TYPE):
        assert list_logged_steps(emergent.run("plugin.toml", out=name)) == [40, 80, 120]
    emergent.run("plugin.toml", out=name)
    edit_listener(" * 1")
    with pytest.raises(RunMismatchError, match="flat:Flat"):
        emergent.run("plugin.toml", out=name)


@pytest.mark.parametrize("name", ["plugin", "plugin_unfinished"])
def test_plugin_that_does_not_reproduce_the_logged_accuracy_is_rejected(name):
    edit_listener(".neg()")
    with pytest.raises(ProbeError, match="flat:Flat"):
        emergent.run("plugin.toml", out=name)


def test_evaluation_rejects_a_plugin_that_does_not_reproduce_the_logged_accuracy():
    edit_listener(".neg()")
    with pytest.raises(ProbeError, match="flat:Flat"):
        Run("plugin", TRUST).evaluate()


@pytest.mark.parametrize("name", ["steered", "steered_unfinished"])
def test_run_changed_by_a_hook_requires_that_hook(name):
    with pytest.raises(RunMismatchError, match="StopAt"):
        emergent.run("symbols.toml", out=name)
    assert list_logged_steps(emergent.run("symbols.toml", out=name, hooks=[create_hook("StopAt", 80)])) == [40, 80]


def test_finished_run_rejects_a_new_hook():
    with pytest.raises(RunMismatchError, match="StopAt"):
        emergent.run("symbols.toml", out="symbols", hooks=[create_hook("StopAt", 80)])


def test_interrupted_run_resumes_with_its_passive_hook():
    with pytest.warns(UserWarning, match=PLUGIN_TYPE):
        run = emergent.run("plugin.toml", out="plugin_unfinished", hooks=[create_hook("Watch")])
    assert list_logged_steps(run) == [40, 80, 120]


def test_plugins_keep_the_defaults_of_format_2():
    experiment = {"game": {"type": "images"}, "speaker": {"encoder": {"type": "pretrained"}}}
    add_plugin_defaults(experiment, 2)
    assert experiment["game"]["mirrored_copies"] is experiment["speaker"]["encoder"]["model_interpolation"] is False
    for initial_format, expected in [(1, False), (2, False), (3, True)]:
        plan = make_plan(Experiment.load("acoustic/e2e"), initial_format=initial_format)
        assert plan.stages[0].scene.channel.stages["noise"].config.lossy_copies is expected


def test_tables_are_read_as_in_format_2():
    def build_game(game_type, text, initial_format):
        data_key = "meanings" if game_type == "table" else "vectors"
        Path("data.csv").write_text(text)
        experiment = {"game": {"type": game_type, "split": "all"}, "data": {data_key: "data.csv"}}
        return make_plan(Experiment.load(experiment), initial_format=initial_format).stages[0].scene.game

    vectors = "a,b,refractive_index\n" + "".join(f"{row / 7},{row % 3}.5,1.{row % 2 + 3}\n" for row in range(12))
    games = [build_game("vectors", vectors, version) for version in (2, 3)]
    assert [game.features_of(game.splits["all"]).shape[1] for game in games] == [2, 3]
    assert [game.config.suffixed_labels for game in games] == [True, False]
    table = "shape;size\nbox;12,40\nball;25,215\ncone;3,5\n"
    assert build_game("table", table, 2).attributes["size"] == ["3.5", "12.40", "25.215"]
    stored_game = build_game("table", "shape;size\nbox;1,125\nball;2,375\n", 2)
    assert (stored_game.config.thousands, stored_game.attributes["size"]) == (False, ["1,125", "2,375"])
    with pytest.raises(DataError) as raised:
        build_game("table", table, 3)
    assert raised.value.full_key == "game.decimal"


def test_truncated_results_are_written_again():
    path = Path("symbols/results.csv")
    content = path.read_bytes()
    path.write_bytes(content[:100])
    emergent.run("symbols.toml", out="symbols")
    assert path.read_bytes() == content


@pytest.mark.slow
def test_sweep_opens_and_resumes_its_interrupted_pack():
    stored = emergent.Sweep("sweep")
    stored_results = stored.results
    assert (len(stored.failed), set(stored_results.seed)) == (2, {0, 1})
    assert emergent.report(stored).stat().st_size
    resumed = emergent.sweep("sweep.toml", "sweep")
    assert not resumed.failed
    assert resumed.results.query("seed < 2").equals(stored_results)
    cell = resumed.cell("cell-c59c70-seed3")
    assert (cell.info["pack"], list_logged_steps(cell)) == (2, [40, 80, 120])
