"""Sweeps from end to end: validation, shared stages, statistics, and the reporting of failed cells."""

import gc
import re
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import soundfile
import tomli_w
from scipy import stats
from tiny import SPOKEN, SYMBOLS, assert_same_run

import emergent
from emergent import ConfigError, ResourceLimitError, Run, RunMismatchError, UnknownNameError
from emergent.cli.main import main
from emergent.sweeps.cells import SweepFile
from emergent.sweeps.table_formats import format_latex_table, markdown
from emergent.sweeps.validation import validate_sweep


def write_sweep(experiment=SYMBOLS, **settings):
    Path("study").mkdir(exist_ok=True)
    Path("study/base.toml").write_text(tomli_w.dumps(experiment))
    Path("study/sweep.toml").write_text(tomli_w.dumps({"experiment": "base.toml", "seeds": 1} | settings))
    return "study/sweep.toml"


def test_sweep_shares_stages_summarizes_seeds_and_skips_finished_cells():
    grid_key = "stages.two.agents.speaker.frozen"
    claim = {
        "title": "x",
        "more": {grid_key: False},
        "less": {grid_key: True},
        "where": {"split": "all", "metric": "entropy"},
    }
    file = write_sweep(
        SYMBOLS | {"stages": {"one": {}, "two": {}}, "optimizer": {"learning_rate": 0.05}},
        seeds=[0, 5, 6],
        grid={grid_key: [True, False]},
        report={"comparisons": {"claims": [claim]}},
    )
    assert main(["sweep", file, "--out", "out"]) == 0
    assert len(list(Path("out/shared/checkpoints").iterdir())) == 3 + 6  # The first stage is trained once per seed.
    (cell_directory,) = Path("out/cells").glob("false-*-seed5")
    assert_same_run(Run(cell_directory), emergent.run("study/base.toml", seed=5))

    def read_rows(file_name, metric, is_frozen):
        rows = pd.read_csv(Path("out", file_name)).query("stage == 'two' and split == 'all'")
        return rows[(rows.metric == metric) & (rows[grid_key] == is_frozen)]

    for metric, is_frozen in (("accuracy", False), ("entropy", True)):  # The two accuracies may be equal.
        values = read_rows("results.csv", metric, is_frozen).value
        summary = read_rows("summary.csv", metric, is_frozen).iloc[0]
        interval = [values.mean() + t * stats.sem(values) for t in stats.t.interval(0.95, 2)]
        expected = (3, values.mean(), values.std(), *interval)
        assert tuple(summary[["n", "mean", "sd", "low", "high"]]) == pytest.approx(expected)
    t_test = stats.ttest_rel(*(read_rows("results.csv", "entropy", is_frozen).value for is_frozen in (False, True)))
    assert "{:+.3f} to {:+.3f}".format(*t_test.confidence_interval()) in Path("out/export/comparisons.md").read_text()
    assert pd.read_csv("out/claims.csv").p.item() == pytest.approx(t_test.pvalue)
    assert r"\toprule" in Path("out/export/Claims.tex").read_text()
    assert f'href="#{cell_directory.name}"' in Path("out/report.html").read_text()

    progress_lines = []
    emergent.sweep(file, "out", tell=progress_lines.append)
    assert progress_lines == ["6 cells, of which 0 are still to run"]
    with pytest.raises(RunMismatchError, match="steps"):
        emergent.sweep(file, "out", ["steps=5"])


@pytest.mark.parametrize(
    ("settings", "error_type", "full_key", "token"),
    [
        ({"grid": {"game.values": [4, 1]}}, ConfigError, "game.values", "game.values=1"),
        ({"grid": {"steps": 5}}, ConfigError, "grid.steps", "5"),
        ({"grid": {name: list(range(1000)) for name in "abc"}}, ResourceLimitError, "", "1,000,000,000"),
        ({"seeds": 10**12}, ResourceLimitError, "", "100,000"),
        ({"gird": {}}, UnknownNameError, "gird", "'grid'"),
        ({"executor": {"type": "slrum"}}, UnknownNameError, "executor.type", "'slurm'"),
    ],
)
def test_invalid_sweep_is_rejected_before_any_cell_starts(settings, error_type, full_key, token):
    with pytest.raises(error_type, match=token) as raised:
        emergent.sweep(write_sweep(**settings), "out")
    assert raised.value.full_key == full_key
    assert not list(Path().glob("out/[!.]*"))


@pytest.mark.slow
def test_failed_cell_is_reported_and_the_others_finish(capsys):
    file = write_sweep(grid={"agents.listener.optimizer.learning_rate": [1e38, 0.01]})
    assert main(["sweep", file, "--out", "out"]) == 1
    errors = capsys.readouterr().err
    ((name, log),) = emergent.Sweep(Path("out").resolve()).failed.items()
    assert str(log) in errors
    assert re.search(f"error in {re.escape(name)}: .*'listener'", errors)
    assert set(pd.read_csv("out/results.csv")["agents.listener.optimizer.learning_rate"]) == {0.01}


class ChildCountingExecutor(emergent.Executor):
    """Runs no job, and reports the number of child processes as each one's exit status."""

    def run(self, jobs):
        for job in jobs:
            yield job, len(psutil.Process().children())


def test_sweep_stops_the_synthesizers_of_validation_before_jobs_start():
    file = write_sweep(SPOKEN, executor={"type": f"{__name__}:ChildCountingExecutor"})
    progress_lines = []
    gc.collect()
    initial_count = len(psutil.Process().children())
    gc.disable()
    try:
        emergent.sweep(file, "out", tell=progress_lines.append)
    finally:
        gc.enable()
    assert progress_lines[-1].endswith(f"status {initial_count}" if initial_count else "done")


def test_markdown_and_latex_tables_escape_markup():
    rows = [["a_b", "x"], ["<b>|", r"\input{f} 5% & $"]]
    assert markdown(rows).splitlines()[2] == r"| \<b\>\| | \\input{f} 5% & $ |"
    assert format_latex_table(rows).splitlines()[2:5] == [
        r"a\_b & x \\",
        r"\midrule",
        r"$<$b$>$$|$ & \textbackslash{}input\{f\} 5\% \& \$ \\",
    ]


def test_provenance_that_differs_between_cells_names_the_cells():
    variants = {"default": {"grid": {"steps": [1, 2]}}, "recorded": {"set": {"data.noise": "../noise"}}}
    Path("noise").mkdir()
    for seed in range(3):
        soundfile.write(f"noise/{seed}.wav", np.random.default_rng(seed).uniform(-1, 1, 16_000), 16_000)
    provenance = validate_sweep(SweepFile(write_sweep(SPOKEN, variants=variants))).provenance
    assert provenance["rooms"] == "simulated"
    assert provenance["noise, for variant=default, steps=1 and 1 more"] == "generated"
    assert provenance["noise, for variant=recorded"].startswith("3 ")


@pytest.mark.slow
def test_sweep_with_a_user_plugin_reports_baselines_and_the_errors_of_failed_cells(capsys):
    experiment = SYMBOLS | {"listener": {"type": "custom:Listener", "hidden": 8}}
    grid = {"optimizer.learning_rate": [0.01, 1e30]}
    file = write_sweep(experiment, seeds=2, pack=4, grid=grid, show=["accuracy", "exakt"])
    Path("study/custom.py").write_text(
        "from emergent_builtins.listeners.symbols import SymbolListener\nclass Listener(SymbolListener): pass"
    )
    assert main(["sweep", file, "--out", "out"]) == 1
    output = capsys.readouterr()
    assert re.search("show: .*'exakt'.*'exact'", output.out)
    failed_names = list(emergent.Sweep("out").failed)
    reported_names = re.findall(r"error: the cell (\S+) .*\n +error in (\S+): .*\n(?! )", output.err)
    assert failed_names
    assert reported_names == [(name, name) for name in failed_names]
    # The baselines need the plugin, which the command trusts and a later report does not.
    assert "Chance" in Path("out/report.html").read_text()
    assert "installed plugin" in emergent.report("out").read_text()
