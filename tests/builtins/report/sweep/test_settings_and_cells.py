"""The sections of a sweep's report that list its fixed settings and link to its runs."""

from pathlib import Path

import tomli_w
from pages import draw_figures, iter_table_rows, render_section, write_sweep_directory
from tiny import SYMBOLS

import emergent
from emergent_builtins.report.baselines import Baselines


class FailingExecutor(emergent.Executor):
    """Reports each job as failed, without running it."""

    def run(self, jobs):
        for job in jobs:
            yield job, 1


def test_page_lists_the_settings_of_the_file_the_variants_and_the_command():
    Path("private").mkdir()
    Path("private/zoo.csv").write_text("kind,size\ncat,1\ncat,2\nowl,1\nowl,2")
    Path("base.toml").write_text(tomli_w.dumps(SYMBOLS | {"game": {"type": "table", "split": "all"}}))
    settings = {
        "experiment": "base.toml",
        "seeds": 1,
        "executor": {"type": f"{__name__}:FailingExecutor"},
        "set": {"data": {"meanings": "private/zoo.csv"}, "steps": 3},
        "variants": {"a": {"set": {"speaker": {"hidden": 4}}}, "b": {"grid": {"steps": [1]}}},
    }
    Path("sweep.toml").write_text(tomli_w.dumps(settings))
    sweep = emergent.sweep("sweep.toml", "out", ["batch_size=8"])
    (_, *shared_rows), (_, *variant_rows) = iter_table_rows(render_section("sweep_settings", sweep))
    assert sorted(shared_rows) == [["batch_size", "8"], ["data.meanings", "zoo.csv"]]
    assert sorted(variant_rows) == [["a", "speaker.hidden", "4"], ["a", "steps", "3"]]


def test_cell_links_to_its_report_only_until_it_is_extended():
    sweep = write_sweep_directory([({"variant": "a"}, SYMBOLS)], seeds=1)
    emergent.report("out/cells/a0")
    assert 'href="out/cells/a0/report.html"' in render_section("cells", sweep)
    emergent.extend("out/cells/a0", 5)
    page = render_section("cells", emergent.Sweep("out"))
    assert "report.html" not in page
    assert 'href="#a0"' in page


def test_settings_that_differ_only_in_training_share_their_baselines(monkeypatch):
    experiments = {"slow": {"optimizer": {"learning_rate": 0.001}}, "fast": {}, "large": {"game": {"attributes": 3}}}
    settings = [({"variant": name}, SYMBOLS | {"steps": 0} | changes) for name, changes in experiments.items()]
    sweep = write_sweep_directory(settings, seeds=1)
    rebuilt_cells = []

    def record_baselines(run):
        rebuilt_cells.append(run.path.name)
        return Baselines(run)

    monkeypatch.setattr("emergent_builtins.report.sweep.setting_scores.Baselines", record_baselines)
    render_section("summary", sweep)
    draw_figures("plots", sweep)
    assert rebuilt_cells == ["slow0", "large0"]
