"""The quiz, taken in a browser by a scripted participant."""

import base64
import csv
import io
import json
import re
from collections import Counter
from pathlib import Path

import guide
import numpy as np
import pytest
import soundfile
from pages import compute_peak_correlation, launch_chromium, render_section
from tiny import SPOKEN, SYMBOLS

import emergent
from emergent import ConfigError, IncompatibleComponentsError, UnknownNameError
from emergent.cli.main import main
from emergent_builtins.games.attributes import AttributeGame
from emergent_builtins.playback import play
from emergent_builtins.report.quiz.meanings import choose_meanings

UNTRAINED = {"steps": 0, "evaluation.splits": ["test"]}
PHONE = {"viewport": {"width": 320, "height": 640}, "color_scheme": "dark"}
EXPOSE_PLAYER_SCRIPT = """() => {
  const play = HTMLMediaElement.prototype.play;
  HTMLMediaElement.prototype.play = function () {
    window.player = this;
    return play.call(this);
  };
}"""


@pytest.fixture(scope="module")
def open_page():
    with launch_chromium() as opener:
        yield opener


def decode_data_url(url):
    return soundfile.read(io.BytesIO(base64.b64decode(url.partition(",")[2])))[0]


def parse_quiz_data(html):
    return json.loads(re.search('id="quiz-data">(.*?)</script>', html)[1])


def download_answers(page, participant):
    page.keyboard.press("Tab")
    page.keyboard.insert_text(participant)
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    download.value.save_as("answers.csv")
    with Path("answers.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fits_phone_width(page):
    return page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


@pytest.fixture(scope="module")
def audio_run(tmp_path_factory):
    """A run whose words spell their meanings: the vowel of s1, and then that of s2."""
    directory = tmp_path_factory.mktemp("audio")
    rows = [f"{a},{b},{'aiu'[a]} {'aiu'[b]}" for a in range(3) for b in range(3)]
    (directory / "words.csv").write_text("\n".join(["s1,s2,message", *rows]))
    experiment = SPOKEN | {"game": {"attributes": 2, "values": 3, "split": "all"}, "steps": 0}
    experiment["speaker"] = {"type": "lexicon", "vocabulary": list("aiu"), "max_length": 2, "fixed_length": True}
    experiment["data"] = {"lexicon": str(directory / "words.csv")}
    return emergent.run(experiment, {"evaluation.conditions": ["clean"]}, out=directory / "run")


@pytest.mark.slow
def test_audio_quiz_works_by_keyboard_and_saves_analyzable_answers(audio_run, open_page, capsys):
    waveforms = {(a, b): play(audio_run, f"{'aiu'[a]} {'aiu'[b]}").samples for a in range(3) for b in range(3)}

    def identify_played_meaning():
        samples = decode_data_url(page.evaluate("player.src"))
        (meaning,) = [
            meaning for meaning, audio in waveforms.items() if compute_peak_correlation(samples, audio) > 0.999
        ]
        return meaning

    assert main(["report", str(audio_run.path), "--quiz", "--set", "quiz.taught=4", "--set", "quiz.new=3"]) == 0
    page = open_page(audio_run.path / "quiz.html", **PHONE)
    page.evaluate(EXPOSE_PLAYER_SCRIPT)
    page.click("#start")
    assert page.inner_text("#error") == "Play every word once before you start."
    taught = []
    for _ in range(4):
        page.keyboard.press("Enter")
        taught.append(identify_played_meaning())
        assert page.inner_text(":focus") == "▶\ns1 = {}\ns2 = {}".format(*taught[-1])
        page.keyboard.press("Tab")
    page.wait_for_function("() => player.ended")
    assert fits_phone_width(page)
    page.keyboard.press("Enter")

    asked, screens = [], set()
    for position in range(1, 8):
        asked.append(identify_played_meaning())
        screens.add(page.inner_html(".quiz").replace(f"word {position} of", ""))
        assert page.locator(":checked").count() == 0
        if position == 1:
            page.keyboard.press("Enter")  # Replays the word.
            page.click("text=Next")  # An empty answer is not submitted.
            page.focus("#replay")
        first, second = asked[-1]
        for option in (first, second if asked[-1] in taught else (second + 1) % 3):
            for key in ["Tab", "Space", *["ArrowDown"] * option]:
                page.keyboard.press(key)
        page.keyboard.press("Enter")
    assert len(screens) == 1, "a question's HTML must not reveal its answer, or whether it was taught"
    assert len(set(asked)) == 7
    assert [meaning in taught for meaning in asked] != [True] * 4 + [False] * 3
    assert page.locator("#scores tr").all_inner_texts() == [
        "4 taught\t1.000\t1.000",
        "3 new\t0.500\t0.000",
        "random guesses\t0.333\t0.111",
    ]
    assert fits_phone_width(page)

    rows = download_answers(page, "")
    assert [(int(row["note: true s1"]), int(row["note: true s2"])) for row in rows] == asked
    assert [(row["split"], row["note: score"]) for row in rows] == [
        ("train", "1") if meaning in taught else ("test", "0.5") for meaning in asked
    ]
    assert [row["note: plays"] for row in rows] == list("2111111")
    capsys.readouterr()
    assert main(["analyze", "answers.csv", "--json"]) == 0
    output = capsys.readouterr()
    assert re.search(r"\b7 messages.*s1, s2\n", output.err)
    answered = [(a, b if (a, b) in taught else (b + 1) % 3) for a, b in asked]
    assert json.loads(output.out)["topsim"] == pytest.approx(emergent.analyze(asked, answered)["topsim"])
    assert emergent.analyze("answers.csv", by="split")["train"]["topsim"] == pytest.approx(1)


class MarkupLabelGame(AttributeGame):
    def build(self):
        super().build()
        self.attributes = {"=<b>é": ["=1+1", '</script><b>"x", y'], "Message": ["-1", "@" + "w" * 80]}


def test_text_quiz_escapes_labels_in_page_and_csv(open_page):
    game = {"type": MarkupLabelGame, "attributes": 2, "values": 2, "split": "all"}
    speaker = {"vocabulary": ["<b>", "+1"], "max_length": 1, "fixed_length": True}
    run = emergent.run(SYMBOLS, {"steps": 0, "game": game, "speaker": speaker})
    page = open_page(emergent.report(run, quiz=True), **PHONE)
    lexicon = {(first, second): word.strip("[]") for first, second, word in run.lexicon.to_numpy()}
    for card in page.locator("#lessons div").all_inner_texts():
        word, *lines = card.split("\n")
        assert word == lexicon[tuple(line.partition(" = ")[2] for line in lines)]
    assert fits_phone_width(page)
    page.click("#start")
    displayed_words = []
    for position in range(4):
        displayed_words.append(page.inner_text("#question-word"))
        assert page.locator("b, #lessons").count() == 0
        assert fits_phone_width(page)
        for options in page.locator("fieldset").all():
            options.locator("input").nth(position % 2).check()
        page.keyboard.press("Enter")

    rows = download_answers(page, '=HYPERLINK("x")')
    assert not [cell for cell in [*rows[0], *(value for row in rows for value in row.values())] if cell[0] in "=+-@"]
    assert rows[0]["note: participant"] == '\'=HYPERLINK("x")'
    language = emergent.read_language("answers.csv")
    assert language.words() == displayed_words
    assert {name: set(values) for name, values in language.attributes.items()} == {
        "=<b>é": set(run.game.attributes["=<b>é"]),
        "meaning_Message": set(run.game.attributes["Message"]),
    }


def test_quiz_settings_select_condition_counts_and_seed(audio_run):
    quiz = parse_quiz_data(render_section("quiz", audio_run, condition="stairway", taught=2, new=1))
    assert (len(quiz["lessons"]), len(quiz["questions"]), quiz["condition"]) == (2, 3, "stairway")
    asked = {question["word"]: decode_data_url(question["audio"]) for question in quiz["questions"]}
    for lesson in quiz["lessons"]:
        assert compute_peak_correlation(decode_data_url(lesson["audio"]), asked[lesson["word"]]) < 0.99
    other = parse_quiz_data(render_section("quiz", audio_run, condition="stairway", taught=2, new=1, seed=1))
    assert [question["word"] for question in other["questions"]] != list(asked)


@pytest.mark.parametrize("seed", range(5))
def test_choose_meanings_balances_values_and_excludes_taught_from_new(seed):
    meanings = np.indices([5] * 4).reshape(4, -1).T.repeat(2, 0)
    taught, new = choose_meanings(meanings, None, None, np.random.default_rng(seed))
    assert (len(taught), len({tuple(row) for row in meanings[taught + new]})) == (12, 24)
    for column in meanings[taught].T:
        assert sorted(Counter(column).values()) == [2, 2, 2, 3, 3]
    taught, new = choose_meanings(meanings, 3, 5, np.random.default_rng(seed))
    assert all(set(tested) <= set(learned) for tested, learned in zip(meanings[new].T, meanings[taught].T))


def test_quiz_supports_grouped_rounds():
    run = emergent.run(SYMBOLS | {"game": {"type": guide.Glimpses}}, {"steps": 0})
    assert len(parse_quiz_data(render_section("quiz", run, taught=2, new=1))["questions"]) == 3


@pytest.mark.parametrize(
    ("options", "token"),
    [
        ("--quiz --set quiz.taught=9", "9 + 1"),
        ("--quiz --set quiz.tauht=9", "'taught'"),
        ("--quiz --set quiz.condition=moon", "stairway"),
        ("--quiz --export wav", "export"),
        ("--set quiz.new=2", "--quiz"),
    ],
)
def test_invalid_quiz_option_exits_without_writing_page(audio_run, options, token, capsys):
    assert main(["report", str(audio_run.path), "--out", "page.html", *options.split()]) == 2
    assert token in capsys.readouterr().err
    assert not Path("page.html").exists()


@pytest.mark.parametrize(
    ("key", "value", "error_type"),
    [("taught", 9, ConfigError), ("new", 9, ConfigError), ("condition", "moon", UnknownNameError)],
)
def test_invalid_quiz_setting_raises_with_its_key(audio_run, key, value, error_type):
    with pytest.raises(error_type, match=str(value)) as raised:
        render_section("quiz", audio_run, **{key: value})
    assert raised.value.full_key == key


def test_quiz_rejects_dialogue_and_several_runs(audio_run):
    dialogue = emergent.run(SYMBOLS, UNTRAINED | {"game.type": "dialogue"})
    with pytest.raises(IncompatibleComponentsError, match=r"\b2\b"):
        emergent.report(dialogue, quiz=True)
    with pytest.raises(ConfigError, match="cells/"):
        emergent.report([audio_run, dialogue], quiz=True)
