"""CSV output escapes spreadsheet formulas, but not the negative numbers that label a sweep's cells."""

from pathlib import Path

import pytest

from emergent.base.atomic_io import unescape_csv_cell, write_csv


@pytest.mark.parametrize("text", ["-10", "-0.5", "-.5", "-1e-05"])
def test_write_csv_leaves_a_negative_number_unescaped(text):
    write_csv(Path("table.csv"), ["snr_db"], [[text]])
    assert Path("table.csv").read_text() == f"snr_db\n{text}\n"


@pytest.mark.parametrize("text", ["-1+1", "-10 dB", "-A1", "-", "=1", "+1+1", "@A1", "'-10"])
def test_write_csv_escapes_a_formula_and_unescape_csv_cell_restores_it(text):
    write_csv(Path("table.csv"), ["label"], [[text]])
    cell = Path("table.csv").read_text().splitlines()[1]
    assert cell == f"'{text}"
    assert unescape_csv_cell(cell) == text


def test_unescape_csv_cell_reads_a_negative_number_that_an_earlier_release_escaped():
    assert unescape_csv_cell("'-10") == "-10"
