"""Tests of `read_language` on delimited text and JSON."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import emergent
from emergent import ConfigError, DataError, Language, UnknownNameError, read_language

PLAIN_CSV = "colour,size,message\nNA,007,a b\nré,7,b\nNA,7,\n"


def read_content(content, name="file.csv", **options):
    """Write `content` to a file and read it. Return the value names of each meaning, and the text of each message."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    language = read_language(name, **options)
    rows = [] if language.meanings is None else language.meanings.tolist()
    meanings = [[values[index] for values, index in zip(language.attributes.values(), row)] for row in rows]
    return meanings, language.words()


def assert_read_error(content, error_type, tokens, **options):
    """Assert that reading `content` raises `error_type`, and that its message has the file's name and all `tokens`."""
    with pytest.raises(error_type) as raised:
        read_content(content, **options)
    for token in ["file.csv", *tokens]:
        assert token in str(raised.value)
    return raised.value


@pytest.mark.parametrize(
    "content",
    [
        PLAIN_CSV,
        "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
        PLAIN_CSV.replace(",", ";"),
        PLAIN_CSV.replace(",", "\t"),
        "sep=;\n" + PLAIN_CSV.replace(",", ";"),
        "My language,,\n\n" + PLAIN_CSV.replace("\n", "\n,,\n"),
        PLAIN_CSV.replace(",", " , ").replace("message", "Message"),
        PLAIN_CSV.replace("\n", ",,\n"),
        PLAIN_CSV.replace("é", "e\u0301"),
        PLAIN_CSV.replace("a b", "ab"),
        "| colour | size | message |\n|:--|--:|---|\n| NA | 007 | a b |\n| ré | 7 | b |\n| NA | 7 | |\n",
        PLAIN_CSV.replace("a b", "\"['a', 'b']\""),
        PLAIN_CSV.replace("a b", '"a, b"'),
        ",colour,size,message\n0,NA,007,a b\n1,ré,7,b\n2,NA,7,\n",
    ],
)
def test_csv_dialects_give_same_language(content):
    assert read_content(content) == ([["NA", "007"], ["ré", "7"], ["NA", "7"]], ["a b", "b", ""])


def test_json_lines_json_and_bare_messages_are_read():
    rows = [{"meaning": [0, 1], "message": [10, 2, 0, 7]}, {"meaning": [1, 1.0], "message": "3 0"}]
    expected = ([["0", "1"], ["1", "1"]], ["10 2", "3"])
    assert read_content("\n\n".join(map(json.dumps, rows)), "file.jsonl", eos=0) == expected
    assert read_content(json.dumps(rows, indent=1), "file.json", eos="0") == expected
    assert read_content("[1, 2]\n[]\n[30]", "corpus.txt") == ([], ["1 2", "", "30"])


def test_digit_strings_require_symbols_option():
    content = "a,message\n1,12\n2,0312"
    assert_read_error(content, DataError, ["'12'", "--symbols characters"])
    assert read_content(content, symbols="characters")[1] == ["1 2", "0 3 1 2"]
    assert read_content(content, symbols="spaces")[1] == ["12", "0312"]


@pytest.mark.parametrize(
    ("content", "error_type", "tokens"),
    [
        ("a,word\n1,x", UnknownNameError, ["'message'", "a, word", "--message"]),
        ("a,message\n", DataError, ["no rows"]),
        ("a,message\n1,x,y", DataError, ["line 2"]),
        ("a,b,message\n1,,x", DataError, ["row 1", "'b'"]),
        ("a,message\nred,x\nRed.,y", DataError, ["'a'", "'Red.'", "'red'"]),
        ('{"meaning": [null], "message": [1]}', DataError, ["row 1", "'s1'"]),
        ("a,A,message\n1,2,x", DataError, ["'A'"]),
        (PLAIN_CSV.encode("cp1252"), DataError, ["UTF-8"]),
        ('{"meaning": [1], "message": [1]}\n{"meaning": [1, 2], "message": [1]}', DataError, ["row 2", "[1, 2]"]),
        ('{"message": [[0, 1]]}\n{"message": [[1, 0]]}', DataError, ["one-hots"]),
        ('{"message": [1]', DataError, ["JSON", "line 1"]),
    ],
)
def test_malformed_file_raises_error_with_location(content, error_type, tokens):
    assert_read_error(content, error_type, tokens)


@pytest.mark.parametrize("messages", [[(0, 1), (1,)], [(1,), (0,)]])
def test_written_csv_escapes_formulas_and_round_trips(messages):
    language = Language(messages, np.array([[0], [1]]), ["@", "17"], {"=A1": ["'=1", "=1+1"]})
    language.write_csv(Path("out.csv"))
    cells = Path("out.csv").read_text().replace("\n", ",").split(",")
    assert not any(cell.startswith(("=", "@")) for cell in cells)
    loaded = read_language("out.csv")
    assert (loaded.words(), loaded.attributes) == (language.words(), language.attributes)


def test_arrays_tensors_and_dataframes_give_same_metrics():
    meanings, messages = [[0, 0], [0, 1], [1, 0], [1, 1]], [[1, 1, 0], [1, 2, 0], [2, 0, 9], [2, 2, 1]]
    expected = emergent.analyze([[1, 1], [1, 2], [2], [2, 2, 1]], meanings)
    assert emergent.analyze(torch.tensor(messages), np.array(meanings), eos=0) == expected
    frame = pd.DataFrame(meanings, columns=["s1", "s2"]).assign(message=["1 1", "1 2", "2", "2 2 1"])
    assert emergent.analyze(frame.message, frame[["s1", "s2"]]) == expected


@pytest.mark.parametrize(
    "format_list",
    [
        lambda message: str(torch.tensor(message)),
        lambda message: str(torch.tensor(message, dtype=torch.float64)),
        lambda message: str(torch.tensor(message)).replace(")", ", device='cuda:0')"),
        lambda message: str(list(torch.tensor(message))),
        lambda message: str(np.array(message, float)),
        lambda message: repr(np.array(message, np.int8)),
        lambda message: str(list(np.array(message))),
        lambda message: str(list(np.array(message, str))),
        lambda message: str(tuple(map(float, message))),
        lambda message: " ".join(f"{symbol:e}" for symbol in message),
    ],
)
def test_printed_lists_and_tensors_are_parsed(format_list):
    messages, meanings = [[3, 12, 0, 5], [12] * 60 + [0]], [[1, 2], [1, 10]]
    content = pd.DataFrame({"meaning": map(format_list, meanings), "message": map(format_list, messages)}).to_csv()
    values, words = read_content(content, eos=0)
    assert [list(map(float, row)) for row in values] == meanings
    assert words == ["3 12", " ".join(["12"] * 60)]


@pytest.mark.parametrize(
    ("cells", "expected_values", "expected_indices"),
    [
        (["10", "1e-05", "-3", "1.0", "1", "−3"], ["-3", "1e-05", "1", "10"], [3, 1, 0, 2, 2, 0]),
        (["1,5", "10", "1,50", "0,125"], ["0.125", "1.5", "10"], [1, 2, 1, 0]),
        (["007", "7", "7.0"], ["007", "7"], [0, 1, 1]),
        (["9007199254740993", "9007199254740992"], ["9007199254740992", "9007199254740993"], [1, 0]),
    ],
)
def test_numeric_values_are_canonicalized_and_sorted(cells, expected_values, expected_indices):
    Path("file.csv").write_text("size;message\n" + "".join(f"{cell};a\n" for cell in cells))
    language = read_language("file.csv")
    assert (language.attributes["size"], language.meanings[:, 0].tolist()) == (expected_values, expected_indices)


@pytest.mark.parametrize("orient", ["records", "columns", "split", "index", "table"])
def test_pandas_json_orients_are_read(orient):
    frame = pd.DataFrame({"colour": ["re\u0301", "ré", "NA"], "size": [1e-5, 2, 2], "message": [[1], [1, 2], []]})
    assert read_content(frame.to_json(orient=orient), "file.json") == (
        [["ré", "1e-05"], ["ré", "2"], ["NA", "2"]],
        ["1", "1 2", ""],
    )


@pytest.mark.parametrize(
    ("content", "options", "tokens"),
    [
        ('{"meaning": ["red"], "message": "a"}\n{"meaning": ["Red"], "message": "b"}', {}, ["'Red'", "'red'"]),
        ('{"a": 1, "a": 2, "message": [1]}', {}, ['"a"']),
        ('{"a": 1, "A": 2, "message": [1]}', {}, ["row 1", "'a'"]),
        ('{"a": 1, "message": [1]}\n{"message": [2]}', {}, ["row 2", "'a'"]),
        ('{"a": 1, "message": [1]}\n{"a": 2}', {}, ["row 2", "fillna"]),
        (f'message\n"{torch.arange(2000)}"', {}, ["...", ".tolist()"]),
        ('message\n"[1.0, nan]"', {}, ["'nan'", "--eos"]),
        ('a,message\nx,"a b\ny,b\nz,a\n', {}, ["line 2", '(")']),
        ("message\nwaki\nwa ku\nmiki", {}, ["'waki'", "--symbols"]),
        ("0 0;1 2\n0 1;1 3\n", {"message": "2"}, ["--no-header"]),
        ("Item.ID,a,message\n4,x,a\n9,x,b\n7,y,c\n", {}, ["'Item.ID'", "--meaning"]),
        ("a,message\n1,a\nNaN,b\n", {}, ["row 2", "'a'"]),
        ("a,message\n0 1,a\n1 1,b\n1,c\n", {}, ["'a'", "row 3", "'1'"]),
        ("Run 3;;\nx;a;1\ny;b;1\n", {"header": False, "message": "2", "meaning": "1"}, ["line 1", "'Run 3'"]),
        ("a,message\n1,a\nNA,b\n", {}, ["row 2", "'a'"]),
        ("a,message\nred,a\n#N/A,b\n", {}, ["row 2", "'a'"]),
        ("a,message\nx,1 2\ny,#N/A\n", {}, ["row 2", "#N/A"]),
        ("a,message\nx,12\ny,nan\n", {"symbols": "characters"}, ["row 2", "nan"]),
        ("a,message\nx,wuki\ny,NA\n", {}, ["row 2", "NA"]),
        ("a,message\nx,1 2\ny,1 #N/A\n", {}, ["'#N/A'", "--eos"]),
        ("file,a,message\n" + "p.png,x,a\nq.png,x,b\nr.png,y,c\ns.png,y,d\n" * 2, {}, ["'file'", "--meaning"]),
        ("hz;message\n900;a\n1.000;b\n1.100;c\n", {}, ["'hz'", "1.000", "900"]),
        ("a;message\n0,0;a\n0,1;b\n1,0;c\n1,1;d\n", {}, ["'a'", "1,1", "[1, 1]"]),
        ("hz;message\n2,5;a\n1.234;b\n", {}, ["'hz'", "1.234", "2,5"]),
        ("message\n12-3\n7-40\n", {}, ["'12-3'", "--symbols '-'"]),
        ("m1,m2\n1,2\n,3\n", {"message": "m1,m2"}, ["''", "--eos"]),
        ("m1,m2\n1,2 3\n", {"message": "m1,m2"}, ["row 1", "'2 3'"]),
        ("message\n0.1 0.7 -1.2\n0.3 0.9 2.5\n", {}, ["argmax"]),
        ('<?xml version="1.0"?>\n<graphml></graphml>', {}, ["GraphML"]),
    ],
)
def test_ambiguous_file_raises_error_with_location(content, options, tokens):
    assert_read_error(content, DataError, tokens, **options)


@pytest.mark.parametrize(
    ("content", "id_column"),
    [("n,a,message\n0,x,a\n1,x,b\n2,y,c\n3,y,d\n", "n"), ("id,a,message\nt1,x,a\nt2,x,b\nt3,y,c\n", "id")],
)
def test_id_column_error_suggests_remaining_columns(content, id_column):
    error = assert_read_error(content, DataError, [f"'{id_column}'"])
    assert str(error).endswith("--meaning a")


@pytest.mark.parametrize(
    ("content", "options", "token"),
    [("message\nab\nba", {"eos": 0}, "'0'"), ("a,message\nx,a\n", {"meaning": "a,message"}, "'message'")],
)
def test_option_that_conflicts_with_file_raises_config_error(content, options, token):
    error = assert_read_error(content, ConfigError, [token], **options)
    assert [error.full_key] == list(options)


def test_unknown_meaning_column_raises_unknown_name_error():
    assert_read_error("a,message\nx,a\n", UnknownNameError, ["'b'"], meaning="b")


def test_words_with_hyphens_and_accents_split_into_characters():
    assert read_content("message\nha-i\nɛ\u0303b")[1] == ["h a - i", "ɛ\u0303 b"]


def test_emoji_and_vowel_signs_are_single_characters():
    family, flag = "👨\u200d👩\u200d👧", "🇩🇪"
    assert read_content(f"message\n👍🏽{flag}\n{family}{flag}\nकिता")[1] == [
        f"👍🏽 {flag}",
        f"{family} {flag}",
        "क ि त ा",
    ]


def test_characters_option_keeps_spaces_and_brackets():
    content = 'message\na b\nab\n[a]\n(a)\n"a,b"\nab | c\na | | b'
    expected = ["a ␣ b", "a b", "[ a ]", "( a )", "a , b", "a b | c", "a |  | b"]
    assert read_content(content, symbols="characters")[1] == expected


@pytest.mark.parametrize("separator", "-_;")
def test_symbols_option_accepts_separator(separator):
    assert read_content("a,message\nx,12-3\ny,7\nz,\n".replace("-", separator), symbols=separator)[1] == [
        "12 3",
        "7",
        "",
    ]


def test_message_option_accepts_one_column_per_position():
    expected = ([["x"], ["y"]], ["12 3", "7"])
    assert read_content("a,m1,m2\nx,12,3.0\ny,7,\n", message="m1,m2") == expected
    assert read_content("a,m1,m2\nx,12,3\ny,7,0\n", message=["m1", "m2"], eos=0) == expected


def test_values_resembling_errors_are_accepted():
    assert read_content("message\nnan\nnap\n")[1] == ["n a n", "n a p"]
    assert read_content("message\n0.5 -0.5\n0.5 0.5\n")[1] == ["0.5 -0.5", "0.5 0.5"]
    assert read_content("a,message\n1.125,x\n2,y\n")[0] == [["1.125"], ["2"]]
    assert read_content('{"a": 1.125, "message": "x"}\n{"a": 900, "message": "y"}')[0] == [["1.125"], ["900"]]


def test_all_zero_one_hot_decodes_to_absent():
    def format_rows(*vectors):
        return json.dumps([{"meaning": list(map(int, vector)), "message": [1]} for vector in vectors])

    meanings = read_content(format_rows("00001", "10010", "01001", "00110", "01000"))[0]
    assert meanings == [["absent", "1"], ["0", "0"], ["1", "1"], ["2", "0"], ["1", "absent"]]
    assert_read_error(format_rows("10010", "01001", "00100"), DataError, ["'meaning'", "one-hot"])


def test_columns_are_selected_by_name_or_number():
    expected = ([["0", "1"], ["1", "1"]], ["4", "2 4"])
    assert read_content("item,y,x,word\n0,1,0,4 0\n1,1,1,2 4 0\n", message="Word", meaning="x,y", eos=0) == expected
    assert read_content("0 1;4 0;7;1\n1 1;2 4 0;7;0\n", header=False, message="2", meaning="1", eos=0) == expected
    assert read_content("4,0\t0\t1\n2,4,0\t1\t1\n", header=False, message=1, meaning=[2, 3], eos=0)[1] == expected[1]


def test_concatenated_files_with_byte_order_marks_form_one_table():
    assert read_content("\ufeffsize,message\r\nbig,a\r\n\ufeffsize,message\r\nsmall,b\r\n") == (
        [["big"], ["small"]],
        ["a", "b"],
    )


def test_note_columns_are_ignored_unless_selected():
    content = "note,Note: seconds,message\nC,1.5,a\nD,,b\n"
    assert read_content(content) == ([["C"], ["D"]], ["a", "b"])
    assert read_content(content.replace(",,", ",2,"), meaning="note: seconds")[0] == [["1.5"], ["2"]]


def test_frequency_and_split_columns_are_not_attributes():
    Path("file.csv").write_text("a;Frequency;split;message\nx;0,5;train;a\ny;2;test;b\n")
    language = read_language("file.csv")
    assert (list(language.attributes), language.frequencies.tolist()) == (["a"], [0.5, 2])
    pitch = read_language("file.csv", meaning="frequency")
    assert (pitch.attributes, pitch.frequencies) == ({"Frequency": ["0.5", "2"]}, None)


def test_concatenated_one_hots_decode_to_attributes():
    meanings = [[0, 2], [1, 0], [1, 1], [0, 3]]
    rows = [{"meaning": [*np.eye(2)[a], *np.eye(4)[b]], "message": [1]} for a, b in meanings]
    assert read_content(json.dumps(rows))[0] == [list(map(str, meaning)) for meaning in meanings]
    bits = [{"meaning": row, "message": [1]} for row in ([1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0])]
    assert read_content(json.dumps(bits))[0][1] == ["0", "0", "1", "1"]


ROUND_STRATEGY = st.lists(st.lists(st.integers(0, 2), max_size=3).map(tuple), min_size=1, max_size=3)


@given(
    st.lists(ROUND_STRATEGY, min_size=1, max_size=4),
    st.sampled_from([["a", "b", "c"], ["1", "17", "2"], ["ka", "-", "i"]]),
)
def test_lexicon_round_trips_with_turns(rounds, symbols):
    turn_lengths = [tuple(map(len, round_turns)) for round_turns in rounds]
    Path("run").mkdir(exist_ok=True)
    Language([sum(round_turns, ()) for round_turns in rounds], None, symbols, turns=turn_lengths).write_csv(
        Path("run/lexicon.csv")
    )
    loaded = read_language("run")
    decoded = [
        [[loaded.symbols[symbol] for symbol in turn] for turn in round_turns] for round_turns in loaded.by_turn()
    ]
    assert decoded == [[[symbols[symbol] for symbol in turn] for turn in round_turns] for round_turns in rounds]


@pytest.mark.parametrize("unit", ["cm", "(cm)", "[1/s]", "Hz", "°"])
def test_units_row_raises_data_error(unit):
    rows = "1,a\n2,b\n3,c\n"
    assert_read_error(f"size,message\n{unit},-\n{rows}", DataError, ["line 2", f"'{unit}'"])
    assert read_content(f"size,message\nnone,-\n{rows}")[0] == [["none"], ["1"], ["2"], ["3"]]
