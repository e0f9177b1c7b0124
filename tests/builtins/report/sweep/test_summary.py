"""The summary section of a sweep's report."""

import html
import shutil
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from pages import iter_table_rows, parse_tables, render_section, write_sweep_directory
from tiny import SPOKEN, SYMBOLS

import emergent


def make_experiment(base=SYMBOLS, **sections):
    return base | {"steps": 0} | {name: base.get(name, {}) | config for name, config in sections.items()}


def format_mean(name, *result):
    return f"{fmean(emergent.Run(f'out/cells/{name}{seed}').value(*result) for seed in (0, 1)):.3f}"


def group_by_setting(rows):
    """Return a table's means on its first split, by heading and then by row name."""
    tables = {}
    for name, *cells in rows[1:]:
        if cells:
            tables[next(reversed(tables))][name] = cells[0].partition(" ")[0]
        else:
            tables[name] = {}
    return tables


def test_summary_separates_games_with_their_baselines_and_footnotes():
    games = {"<b>four": {"values": 4}, "picking": {"values": 5, "distractors": 2}, "five": {"values": 5}}
    settings = [
        (
            {"variant": name},
            make_experiment(game=game | {"split": "all"}, speaker={"fixed_length": True, "max_length": 2}),
        )
        for name, game in games.items()
    ]
    page = render_section("summary", write_sweep_directory(settings))
    assert "<b>" not in page
    accuracy, exact, picking = iter_table_rows(page)
    assert [table[0][0] for table in (accuracy, exact, picking)] == [
        "Accuracy per attribute",
        "Exact match",
        "Accuracy",
    ]
    assert group_by_setting(accuracy) == {
        "<b>four": {"symbols": format_mean("bfour", "symbols"), "chance": "0.250"},
        "five": {"symbols": format_mean("five", "symbols"), "chance": "0.200"},
    }
    assert group_by_setting(exact) == {
        "<b>four": {
            "symbols": format_mean("bfour", "symbols", "train", "exact"),
            "chance": "0.062",
            "ceiling": f"{9 / 16:.3f}",
        },
        "five": {
            "symbols": format_mean("five", "symbols", "train", "exact"),
            "chance": "0.040",
            "ceiling": f"{9 / 25:.3f}",
        },
    }
    ceiling = format_mean("picking", "symbols", "train", "ceiling")
    assert group_by_setting(picking) == {
        "condition: symbols": {"picking": format_mean("picking", "symbols"), "chance": "0.333", "ceiling": ceiling}
    }
    naming, _, other = html.unescape(page).partition("Settings with another game")
    for sentence in (
        "Accuracy is per attribute",
        "Chance is a random guess.",
        "only if every meaning can have a distinct message",
    ):
        assert (sentence in naming, sentence in other) == (True, False)
    for sentence in ("picks the target", emergent.Run("out/cells/picking0").game.explain_facts()["chance"]):
        assert (sentence in naming, sentence in other) == (False, True)


def test_summary_tags_unseen_rooms_and_shows_strangers():
    population = {"sizes": {"speaker": 2, "listener": 2}, "neighbours": 1}
    population_experiment = make_experiment(population=population, metrics={"population": {"rounds": 32}})
    spoken = make_experiment(SPOKEN, evaluation={"conditions": ["train_rooms", "stairway"], "splits": ["train"]})
    page = render_section(
        "summary",
        write_sweep_directory([({"variant": "population"}, population_experiment), ({"variant": "spoken"}, spoken)]),
    )
    tables = group_by_setting(next(iter_table_rows(page)))
    assert tables["population"]["pairs of strangers"] == format_mean(
        "population", "symbols", "train", "accuracy_strangers"
    )
    assert tables["spoken"]["stairway unseen room"] == format_mean("spoken", "stairway")
    assert tables["spoken"]["train_rooms"] == format_mean("spoken", "train_rooms")
    assert "strangers never trained together" in page


def test_summary_merges_shared_baselines_and_states_missing_seeds(monkeypatch):
    settings = [({"speaker.hidden": str(size)}, make_experiment(speaker={"hidden": size})) for size in (8, 9, 10)]
    write_sweep_directory(settings, show=["exact", "topsim"])
    Path("out/cells/91/results.csv").unlink()
    monkeypatch.setattr("emergent_builtins.report.sweep.summary.MAX_SETTINGS", 2)
    page = render_section("summary", emergent.Sweep("out"))
    tables, single_run = parse_tables(page), emergent.Run("out/cells/90")
    titles = ["speaker.hidden = 8", "speaker.hidden = 9 (1 seed)"]
    assert list(tables["Exact match"]) == ["condition: symbols", *titles, "chance", "ceiling"]
    topsim, chance = (single_run.value("symbols", "train", name) for name in ("topsim", "topsim_chance"))
    assert tables["topsim"][titles[1]]["train"] == f"{topsim:.3f} chance {chance:z.3f}"
    assert "the first 2 settings" in page


def test_summary_shows_metric_that_no_main_split_has():
    settings = [({}, make_experiment(SPOKEN, metrics={"acoustic_topsim": {}}, evaluation={"conditions": ["clean"]}))]
    tables = parse_tables(
        render_section("summary", write_sweep_directory(settings, show=["accuracy", "acoustic_topsim"]))
    )
    cell_text = tables["acoustic_topsim"]["acoustic_topsim"]["all"]
    values = [emergent.Run(f"out/cells/{seed}").value("clean", "all", "acoustic_topsim") for seed in (0, 1)]
    assert cell_text.split()[0] == f"{np.nanmean(values):.3f}"
    assert ("n = 1" in cell_text) == np.isnan(values).any()  # An untrained speaker may have one word for all.


@pytest.mark.parametrize("has_agents", [True, False])
def test_format_1_sweep_has_baselines(has_agents):
    shutil.copytree(Path(__file__).parents[3] / "core/migrations/format_1/sweep", "sweep")
    (run_directory,) = Path("sweep/cells").glob("*seed0")
    if not has_agents:
        shutil.rmtree(run_directory / "checkpoints")
    tables = parse_tables(render_section("summary", emergent.Sweep("sweep")))
    accuracy, exact = tables["Accuracy per attribute"], tables["Exact match"]
    assert accuracy["symbols"]["train"] == f"{emergent.Run(run_directory).value('symbols'):.3f}"
    assert (accuracy["chance"]["train"], exact["chance"]["train"]) == ("0.250", "0.062")
    assert exact.get("ceiling") == ({"train": "1.000", "test": "1.000"} if has_agents else None)
