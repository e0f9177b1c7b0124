"""The TextGrids, control tracks and phonetic charts of a report."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from pages import draw_figures, get_line_points
from tiny import QUICK, build_scene

import emergent
from emergent_builtins.channels.synthesis import control_tracks
from emergent_builtins.report.audio.annotations import Utterance, write_textgrid
from emergent_builtins.report.audio.recordings import record_words


def read_tiers(path):
    """Parse Praat's long text format without praatio, which wrote the file, and check its declared sizes."""
    header, *items = re.split(r"item \[\d+\]:", Path(path).read_text("utf-8"))
    assert header.startswith('File type = "ooTextFile"\nObject class = "TextGrid"\n')
    assert int(re.search(r"size = (\d+)", header)[1]) == len(items)
    tiers = {}
    for item in items:
        matches = re.findall(r'xmin = (\S+)\s+xmax = (\S+)\s+text = "((?:[^"]|"")*)"', item)
        assert int(re.search(r"intervals: size = (\d+)", item)[1]) == len(matches)
        intervals = [(float(start), float(end), text.replace('""', '"')) for start, end, text in matches]
        assert intervals[-1][1] == float(re.search(r"xmax = (\S+)", header)[1])
        tiers[re.search(r'name = "(.*)"', item)[1]] = intervals
    return tiers


def test_textgrid_fills_gaps_and_escapes_labels():
    turns = [(0, 0.25, 'a" ɛ'), (0.5, 0.5, ""), (1, 1.5, "o")]
    write_textgrid(Path("a.TextGrid"), [Utterance(*turn, knots=np.empty((0, 5))) for turn in turns], 2)
    assert read_tiers("a.TextGrid") == {"word": [(0, 0.25, 'a" ɛ'), (0.25, 1, ""), (1, 1.5, "o"), (1.5, 2, "")]}


@pytest.mark.parametrize("end", [2 / 3, 0.7])
def test_textgrid_ends_at_duration_of_recording(end):
    write_textgrid(Path("a.TextGrid"), [Utterance(0, end, "a", np.empty((0, 5)))], 2 / 3)
    assert read_tiers("a.TextGrid") == {"word": [(0, pytest.approx(2 / 3), "a")]}


def test_saved_recording_has_tracks_and_vowel_tiers():
    Path("men.csv").write_text("vowel,f1,f2\ni,342,2322\ni,300,2200\nu,378,997")
    overrides = {"extends": "frontier/vowels", "speaker": {"max_length": 2, "spread": 12.0}, "steps": 2}
    run = emergent.run(QUICK | overrides, {"channel.order": ["voice", "features"], "data.formants": "men.csv"})

    meanings = run.game.splits["all"]
    record_words("validation", run.scene("validation"), meanings).save(Path("words"))

    knots = control_tracks.to_physical(run.agent("speaker").say(meanings).data).flatten(0, 1).detach().numpy()
    table = pd.read_csv("words/tracks.csv")
    assert table[["pitch_hz", "loudness", "f1_hz", "f2_hz", "f3_hz"]].to_numpy() == pytest.approx(knots, abs=0.002)
    assert table.f2_bark.to_numpy() == pytest.approx(26.81 / (1 + 1960 / knots[:, 3]) - 0.53, abs=0.001)
    assert list(table.time_s) == [0.05, 0.15] * 5
    for (file, rows), word in zip(table.groupby("file"), run.lexicon.message, strict=True):
        first, second = word.split()
        assert list(rows.vowel) == [first, second]
        assert soundfile.info(f"words/{file}").duration == 0.2
        grid = read_tiers(Path("words", file).with_suffix(".TextGrid"))
        assert grid == {"word": [(0, 0.2, word)], "vowel": [(0, 0.1, first), (0.1, 0.2, second)]}

    ((_, figure),) = emergent.create("section", "vowel_space").figures(run)
    offsets = [points.get_offsets().tolist() for points in figure.axes[0].collections]
    assert offsets[:2] == [[[2322, 342], [2200, 300]], [[997, 378]]]
    assert np.array(offsets[2]) == pytest.approx(knots[::2, [3, 2]])


def test_vowel_space_draws_only_pitch_if_formants_are_pinned():
    speaker = {"max_length": 3, "pinned": {"f1": 700, "f2": 1300}}
    overrides = {"extends": "frontier/articulation", "speaker": speaker, "steps": 0}
    game = {"attributes": 2, "values": 3, "split": "all"}
    run = emergent.run(QUICK | overrides | {"game": game}, {"channel.order": ["voice", "features"]})
    figures = draw_figures("vowel_space", run)
    assert list(figures) == ["pitch"]
    pitch_hz = 80 * (250 / 80) ** run.agent("speaker").say(run.game.splits["all"]).data[..., 0].detach().numpy()
    assert np.array([line.get_ydata() for line in figures["pitch"].axes[0].lines]) == pytest.approx(pitch_hz)
    assert get_line_points(figures["pitch"])["s1 = 1, s2 = 2"] == pytest.approx(dict(enumerate(pitch_hz[5], 1)))


def test_textgrid_concatenates_dialogue_turns():
    speech = {"channel.order": ["vowels", "source_filter", "mel"], "listener": {"type": "convolutional", "hidden": 4}}
    agents = {"speaker": {"hidden": 4, "max_length": 2, "fixed_length": True}}
    scene = build_scene(QUICK | agents | {"game": {"type": "dialogue", "attributes": 2, "values": 2}}, speech)
    meanings = scene.game.splits["all"][:1]
    record_words("validation", scene, meanings).save(Path("words"))
    with torch.no_grad():
        first, second = (turn.message.words("01234")[0] for turn in scene.play(meanings).turns)
    assert read_tiers("words/0000.TextGrid")["word"] == [
        (0, 0.16, first),
        (0.16, 0.26, ""),
        (0.26, 0.42, second),
        (0.42, 0.52, ""),
    ]
    expected_f2 = [control_tracks.VOWELS["aeiou"[int(symbol)]][1] for symbol in f"{first} {second}".split()]
    assert list(pd.read_csv("words/tracks.csv").f2_hz) == pytest.approx(expected_f2, abs=0.01)


@pytest.mark.slow
def test_vowels_study_has_all_results_and_vowel_systems():
    sweep = emergent.sweep("vowels", "study", ["executor.workers=1"], quick=True)
    assert not sweep.failed
    emergent.report(sweep, export=["md"])
    assert "missing" not in Path("study/export/comparisons.md").read_text("utf-8")
    ((_, figure),) = emergent.create("section", "vowel_systems").figures(sweep)
    assert [len(axes.collections[0].get_offsets()) for axes in figure.axes] == [3, 5, 7] * 3 + [5]
