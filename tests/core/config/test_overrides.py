"""Parsing of ``--set`` options."""

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from emergent.config.loader import parse_override
from emergent.config.overrides import parse_value

SCALARS = st.booleans() | st.integers(-(2**60), 2**60) | st.floats(allow_nan=False) | st.text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[pa,"p+a",ti]', ["pa", "p+a", "ti"]),
        ("""[pa, "a,b", 'c]', ti,]""", ["pa", "a,b", "c]", "ti"]),
        ("[pan, nan, 1]", ["pan", "nan", "1"]),
        ("[t', 'a, 'i, t[, {]", ["t'", "'a", "'i", "t[", "{"]),
        ("{templates=[CV], C=[p,t], V=a}", {"templates": ["CV"], "C": ["p", "t"], "V": "a"}),
        (
            "{type=gru, encoder.gain=2, fixed_length=True}",
            {"type": "gru", "encoder": {"gain": 2}, "fixed_length": True},
        ),
        ("[[a, b], [1, 2], {x=y, z=1}]", [["a", "b"], [1, 2], {"x": "y", "z": 1}]),
        ("{name}", "{name}"),
    ],
)
def test_parse_value_accepts_unquoted_strings_at_any_depth(text, expected):
    assert parse_value(text) == expected


@given(SCALARS | st.lists(SCALARS, max_size=3))
def test_parse_override_accepts_any_toml_value(value):
    assert parse_override("a.b=" + tomli_w.dumps({"x": value}).removeprefix("x = ")) == ("a.b", value)


def test_parse_override_accepts_unquoted_strings_and_python_booleans():
    assert parse_override("speaker.vocabulary=[a, e]") == ("speaker.vocabulary", ["a", "e"])
    assert parse_override("x = False") == ("x", False)


@pytest.mark.parametrize("text", ["t.csv", '"t.csv"', "'t.csv'"])
def test_parse_override_strips_quotes_from_paths(text):
    assert parse_override(f"data.meanings={text}") == ("data.meanings", "t.csv")
    assert parse_override(f"agents.speaker.load={text}")[1] == "t.csv"
