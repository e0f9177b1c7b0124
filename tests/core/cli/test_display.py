"""The tables that the commands print."""

import pytest

from emergent.cli.display import show_lexicon


@pytest.mark.parametrize("attribute_count", [2, 7, 17, 60])
def test_lexicon_fits_in_80_columns(attribute_count, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    values = [f"v{index}" for index in range(attribute_count)]
    show_lexicon([{f"feature{index}": value for index, value in enumerate(values)} | {"message": "a e i o u"}])
    output = capsys.readouterr().out
    assert [word for word in output.split() if word.startswith("v")] == values
    assert "a e i o u" in output
    assert f"feature{attribute_count - 1}" in output
    assert max(map(len, output.splitlines())) <= 80
