"""The figures of a report, and their export."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from pages import draw_figures, get_line_points, parse_tables, render_section, write_sweep_directory
from scipy import stats
from tiny import GRAPHS, QUICK, SPOKEN, SYMBOLS

import emergent
from emergent import UserError
from emergent_builtins.report.figures import save_figures
from emergent_builtins.report.heatmap import draw_heatmap


def test_figures_are_exported_when_wav_export_fails():
    run = emergent.run(GRAPHS, {"game.values": 2, "game.split": "all"})
    with pytest.raises(UserError, match="wav"):
        emergent.report(run, export=["wav", "pdf"])
    files = {path.stem: path.read_bytes() for path in (run.path / "export").iterdir()}
    assert set(files) == {"accuracy-train", "loss-train", "graphs-by-message", "position-information", "symbol-use"}
    assert all(b"/CIDFontType2" in content and b"/Type3" not in content for content in files.values())
    assert (run.path / "report.html").exists()
    colour_bar = draw_figures("matrices", run)["position information"].axes[1]
    assert colour_bar.get_ylabel() == "mutual information (bits)"


@pytest.mark.parametrize(
    ("preset", "name"), [("frontier/conflict", "interests"), ("frontier/colours", "reconstructions"), ("", "graphs")]
)
def test_game_figures_state_their_seed(preset, name):
    run = emergent.run(QUICK | {"extends": preset} if preset else GRAPHS, {"steps": 0, "metrics.topsim": False}, seed=7)
    section = emergent.create("section", name)
    section.html(run)
    section.export(run, Path("export"), "svg")
    assert {"seed 7." in path.read_text().lower() for path in Path("export").iterdir()} == {True}


@pytest.mark.filterwarnings("error")  # matplotlib warns of a missing glyph or a collapsed layout.
def test_heatmap_fits_long_and_non_latin_labels():
    names = ["色", "形の名前", "μέγεθος", "the number of legs that the animal has when it is grown up", "кот"]
    matrix = {"rows": names, "columns": names, "values": [[0.5] * 5] * 5, "row_title": "a", "column_title": "b"}
    figure = draw_heatmap(matrix, "色 " * 30)
    save_figures([("色", figure), ("形", figure), ("形", figure)], Path(), "pdf")
    assert {path.name for path in Path().glob("*.pdf")} == {"色.pdf", "形.pdf", "形-3.pdf"}
    figure.draw_without_rendering()
    axes = figure.axes[0]
    boxes = [text.get_window_extent() for text in (*axes.get_xticklabels(), *axes.get_yticklabels(), axes.title)]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))


@pytest.fixture
def sweep():
    Path("small.toml").write_text("")
    grid = [({"optimizer.type": name}, SYMBOLS | {"optimizer.type": name}) for name in ("dqn", "reinforce")]
    return write_sweep_directory(grid, "small.toml")


@pytest.mark.slow
def test_sweep_page_has_summary_run_links_and_configured_plots(sweep):
    emergent.report("out/cells/dqn0")
    page = emergent.report(sweep, "elsewhere/page.html").read_text()
    assert re.findall("<h2>(.*?)</h2>", page)[0] == "Summary"
    assert "<strong>small</strong>" in page
    values = [emergent.Run(f"out/cells/dqn{seed}").value("symbols") for seed in (0, 1)]
    mean, half_width = sum(values) / 2, stats.sem(values) * stats.t.ppf(0.975, 1)
    cell_text = parse_tables(render_section("summary", sweep))["Accuracy per attribute"]["optimizer.type = dqn"][
        "train"
    ]
    assert cell_text == f"{mean:.3f} {mean - half_width:.3f} to {mean + half_width:.3f}"
    assert 'href="../out/cells/dqn0/report.html"' in page
    assert 'href="#dqn1"' in page
    assert parse_tables(page.partition('id="dqn1"')[2])["After “train”"]["accuracy"]["train"] == f"{values[1]:.3f}"
    assert f"<td>{mean:.3f}</td>" in sweep._repr_html_()

    plot = {
        "title": "optimizers",
        "x": "optimizer.type",
        "x_label": "optimizer",
        "lines": {"train": {"split": "train"}},
    }
    figure = draw_figures("plots", sweep, lines=[plot])["optimizers"]
    assert figure.axes[0].get_xlabel() == "optimizer"
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["dqn", "reinforce"]
    assert figure.axes[0].lines[0].get_ydata()[0] == pytest.approx(mean)
    assert figure.get_supxlabel() == "Mean and 95% interval (Student's t) over 2 seeds."

    plot = {
        "title": "curve",
        "x": "step",
        "where": {"metric": "train_accuracy"},
        "lines": {"dqn": {"optimizer.type": "dqn"}},
    }
    figures = draw_figures(
        "plots", sweep, lines=[plot], matrices={"use": {"metric": "symbol_use", "optimizer.type": "dqn"}}
    )
    logs = [
        emergent.Run(f"out/cells/dqn{seed}").log.query("metric == 'train_accuracy'").set_index("step").value
        for seed in (0, 1)
    ]
    assert get_line_points(figures["curve"])["dqn"] == pytest.approx(dict(sum(logs) / 2))
    assert sum(bar.get_height() for bar in figures["use"].axes[0].patches) == pytest.approx(1)


def test_dot_plot_centres_points_on_tick_and_labels_settings():
    two_conditions = {"conditions": {"first": {}, "second": {}}}
    key = "optimizer.learning_rate"
    sweep = write_sweep_directory([({key: "1"}, SYMBOLS), ({key: "2"}, SYMBOLS | two_conditions)], seeds=1)
    (axes,) = draw_figures("plots", sweep)["accuracy train"].axes
    positions = [position for line in axes.lines if line.get_marker() == "o" for position in line.get_ydata()]
    assert [
        np.mean([position for position in positions if round(position) == tick]) for tick in (0, 1)
    ] == pytest.approx([0, 1])
    assert axes.get_ylabel() == key
    sweep = write_sweep_directory(
        [({"variant": "a", "steps": "12"}, SYMBOLS), ({"variant": "b", "bias": "3"}, SYMBOLS)], seeds=1
    )
    (axes,) = draw_figures("plots", sweep)["accuracy train"].axes
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["a, steps = 12", "b, bias = 3"]


def test_dot_plot_tags_unseen_rooms_and_shows_baselines():
    short = SYMBOLS["speaker"] | {"fixed_length": True, "max_length": 2}
    five = SYMBOLS | {"speaker": short, "game": {"attributes": 2, "values": 5, "split": "all"}}
    spoken = SPOKEN | {"steps": 0, "game": {"attributes": 2, "values": 2, "split": "all"}}
    spoken["evaluation"] = {"conditions": ["train_rooms", "stairway"]}
    settings = [({"variant": "five"}, five), ({"variant": "spoken"}, spoken)]
    sweep = write_sweep_directory(settings, seeds=1, show=["accuracy", "exact"])
    figures = draw_figures("plots", sweep)
    legend = {" ".join(text.get_text().split()) for text in figures["accuracy train"].legends[0].texts}
    assert legend == {"symbols", "train_rooms", "stairway (unseen room)", "chance", "ceiling"}
    assert get_line_points(figures["accuracy train"])["chance"] == {0.2: 0, 0.5: 1}
    assert get_line_points(figures["exact train"])["ceiling"] == {9 / 25: 0, 1: 1}
