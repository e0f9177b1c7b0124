from pathlib import Path

import pytest
from tiny import SYMBOLS

import emergent
from emergent import (
    ConfigError,
    DataError,
)

WORDS = "S2;s1;Message\n0;0;aa\n1;0;ab\n1;1;b\n0;1;\n"
EXPERIMENT = SYMBOLS | {
    "game": {"attributes": 2, "values": 2},
    "speaker": {"type": "lexicon", "vocabulary": ["b", "a"], "max_length": 2},
    "data": {"lexicon": "words.csv"},
    "agents": {"listener": {"optimizer": {"learning_rate": 0.05}}},
    "steps": 40,
}


def test_listener_learns_fixed_lexicon_and_run_stores_it():
    Path("words.csv").write_text(WORDS)
    run = emergent.run(EXPERIMENT)
    assert run.value("symbols") == 1
    Path("words.csv").unlink()
    assert emergent.Run(run.path).agent("speaker").speak([[0, 0], [0, 1], [1, 0], [1, 1]]) == [
        "a a",
        "a b",
        "",
        "b",
    ]


@pytest.mark.parametrize(
    ("words", "error_type", "key", "token"),
    [
        (WORDS.replace("1;1;b\n", ""), DataError, "speaker", "s1=1, s2=1"),
        (WORDS + "0;0;bb\n", DataError, "speaker", "'b b'"),
        (WORDS.replace("ab", "ac"), ConfigError, "speaker.vocabulary", "'c'"),
        (WORDS.replace("ab", "aba"), ConfigError, "speaker.max_length", "'a b a'"),
        (WORDS.replace("1;1", "1;7"), DataError, "speaker", "'7'"),
        (WORDS.replace("S2", "shape"), DataError, "speaker", "s1, s2"),
    ],
)
def test_invalid_lexicon_is_rejected(words, error_type, key, token):
    Path("words.csv").write_text(words)
    with pytest.raises(error_type, match=token) as raised:
        emergent.check(EXPERIMENT)
    assert raised.value.full_key == key


def test_unlisted_split_requires_message_for_every_meaning(monkeypatch):
    monkeypatch.setattr("emergent_builtins.games.sampling.grid.MAX_LISTED", 1)
    Path("words.csv").write_text(WORDS.replace("1;1;b\n", ""))
    with pytest.raises(DataError, match="s1=1, s2=1"):
        emergent.check(EXPERIMENT, {"game.split": "all"})
