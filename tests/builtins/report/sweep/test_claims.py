"""The verdicts of a sweep's claims, in claims.csv, on the page and in LaTeX."""

import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from pages import iter_table_rows, render_section, write_sweep_directory
from scipy import stats
from tiny import SYMBOLS

import emergent
from emergent.runs.directory import OutputDirectory
from emergent.runs.outputs import OUTPUT_FILES, describe_outputs
from emergent_builtins.report.sweep.claim_tables import make_claim_table
from emergent_builtins.report.sweep.claims import Claim, assign_verdicts, compare_sides

ACCURACIES = {
    "base": {0: 0.50, 1: 0.60, 2: 0.70, 3: 0.55, 4: 0.65},
    "better": {0: 0.60, 1: 0.72, 2: 0.79, 3: 0.66, 4: 0.74},
    "marginal": {0: 0.51, 1: 0.64, 2: 0.72, 3: 0.61, 4: 0.67},
    "same": {0: 0.501, 1: 0.598, 2: 0.703, 3: 0.549, 4: 0.65},
    "disjoint": {10: 0.90, 11: 0.93, 12: 0.91, 13: 0.97},
    "subset": {0: 0.6, 2: 0.81, 4: 0.77},
    "single": {0: 0.9},
}


def write_sweep(claims):
    """Write a sweep with the results `ACCURACIES` and its tables, and open it."""
    cells = []
    for variant, accuracies in ACCURACIES.items():
        for seed, accuracy in accuracies.items():
            cells.append({"name": f"{variant}{seed}", "labels": {"variant": variant}, "seed": seed})
            directory = OutputDirectory(Path("out/cells", cells[-1]["name"]))
            header = ["stage", "condition", "split", "metric", "value"]
            emergent.write_csv(directory.path / "results.csv", header, [["train", "c", "test", "accuracy", accuracy]])
            for output in OUTPUT_FILES:
                (directory.path / output).touch()
            directory.write_info({"outputs": describe_outputs(directory)})
    info = {"name": "study", "show": [], "cells": cells, "report": {"comparisons": {"claims": claims}}}
    OutputDirectory(Path("out")).write_info(info, "sweep.json")
    sweep = emergent.Sweep("out")
    sweep.write_tables()
    return sweep


def make_claim(more, less="base", **settings):
    return {"title": f"{more} over {less}", "more": {"variant": more}, "less": {"variant": less}, **settings}


def make_equivalence(variant, margin):
    return {"title": variant, "equal": [{"variant": variant}, {"variant": "base"}], "margin": margin}


def read_claims(*claims):
    write_sweep(list(claims))
    return pd.read_csv("out/claims.csv")


def get_values(variant):
    return pd.Series(ACCURACIES[variant])


def test_claims_csv_has_the_paired_statistics():
    (row,) = read_claims(make_claim("better")).to_dict("records")
    differences = get_values("better") - get_values("base")
    t_test = stats.ttest_rel(get_values("better"), get_values("base"))
    low, high = t_test.confidence_interval()
    expected = {
        "title": "better over base",
        "seed_count": 5,
        "difference": differences.mean(),
        "low": low,
        "high": high,
        "effect_size": differences.mean() / differences.std(),
        "p": t_test.pvalue,
        "p_holm": t_test.pvalue,
        "verdict": "holds",
        "required_seed_count": float("nan"),
    }
    assert list(row) == list(expected)
    assert row == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("variant", "settings"), [("disjoint", {}), ("better", {"paired": False})])
def test_unpaired_sides_use_welchs_test(variant, settings):
    row = read_claims(make_claim(variant, **settings)).iloc[0]
    assert row.p == pytest.approx(stats.ttest_ind(get_values(variant), get_values("base"), equal_var=False).pvalue)
    assert row.seed_count == len(ACCURACIES[variant])


def test_sides_are_paired_on_their_shared_seeds():
    row = read_claims(make_claim("subset")).iloc[0]
    assert row.p == pytest.approx(stats.ttest_rel(get_values("subset"), get_values("base")[[0, 2, 4]]).pvalue)


@pytest.mark.parametrize(("family", "factor", "verdict"), [("", 2, "not shown"), ("other", 1, "holds")])
def test_verdict_uses_holms_correction_within_the_family(family, factor, verdict):
    row = read_claims(make_claim("marginal"), make_claim("same", family=family)).iloc[0]
    assert 0.025 < row.p < 0.05
    assert (row.p_holm, row.verdict) == (pytest.approx(factor * row.p), verdict)


def test_only_undecided_claims_have_a_required_seed_count():
    claims = read_claims(make_claim("base", "better"), make_claim("same"), make_claim("single"), make_claim("absent"))
    assert list(claims.verdict) == ["fails", "not shown", "too few seeds", "not measured"]
    # The normal approximation, at a level of 0.05 / 4 claims.
    approximation = ((stats.norm.isf(0.05 / 8) + stats.norm.ppf(0.8)) / claims.effect_size[1]) ** 2
    assert list(claims.required_seed_count.fillna(0)) == [0, pytest.approx(approximation, rel=0.01), 3, 0]


def test_equivalence_verdict_depends_on_the_margin():
    claims = read_claims(*map(make_equivalence, ["same", "same", "better"], [0.01, 0.001, 0.01]))
    assert list(claims.verdict) == ["holds", "not shown", "fails"]


def test_page_states_the_margin_the_test_and_the_required_seeds():
    claims = [make_equivalence("same", 0.001), make_claim("disjoint")]
    ((_, equivalence, welch),) = iter_table_rows(render_section("comparisons", write_sweep(claims), claims=claims))
    seed_count = pd.read_csv("out/claims.csv").required_seed_count[0]
    assert (equivalence[0], equivalence[-1]) == ("same (margin ±0.001)", f"not shown; needs {seed_count:.0f} seeds")
    assert welch[1] == "4 and 5 (Welch)"


def test_claims_csv_is_removed_with_the_claims():
    write_sweep([make_claim("better")])
    write_sweep([])
    assert not Path("out/claims.csv").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs (texlive-latex-recommended)")
def test_every_exported_table_compiles_with_pdflatex():
    sweep = write_sweep_directory([({"variant": "a_b"}, SYMBOLS | {"steps": 0})], seeds=3)
    text = "* [5%] & $x_1^2$ #~{ \\input{missing} <|> τ ≥ −1 é\n\n-0.5"
    table = {"title": text, "rows": {text: {}, "[b]": {}}, "columns": {text: {}}, "published": [[0.5], [-1]]}
    claims = [
        {"title": text, "more": 2, "less": {"split": "test", "metric": "chance"}},
        {"title": text, "equal": [{"split": "test"}, 0.25], "margin": 0.01},
    ]
    sweep.info["report"] = {"comparisons": {"tables": [table, table], "claims": claims, "lexicons": {"Words": {}}}}
    sweep.write_tables()
    emergent.report(sweep, export=["tex"])
    paths = sorted(Path("out").rglob("*.tex"))
    assert len(paths) == 5
    inputs = "\n\n".join(rf"\input{{{path}}}" for path in paths)
    preamble = r"\documentclass{article}\usepackage{booktabs}"
    Path("paper.tex").write_text(rf"{preamble}\begin{{document}}{inputs}\end{{document}}")
    process = subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"], capture_output=True)
    assert process.returncode == 0, process.stdout.decode(errors="replace")
    assert Path("paper.pdf").stat().st_size > 0


def test_two_shared_seeds_are_not_paired_if_a_side_has_more():
    result = compare_sides(Claim(title="t", more={}, less={}), pd.Series([1.0, 2.0, 6.0, 7.0]), pd.Series([1.0, 1.5]))
    assert (result.difference.mean, result.difference.seed_counts) == (2.75, (4, 2))


@pytest.mark.parametrize(("value", "constant", "margin"), [(0.3, 0.2, 0.1), (0.4, 0.3, 0.1), (0.4, 0.0, 0.4)])
def test_difference_at_the_margin_has_no_verdict(value, constant, margin):
    result = compare_sides(Claim(title="t", equal=[{}, constant], margin=margin), pd.Series([value] * 4), constant)
    assign_verdicts([result])
    assert result.verdict == "not shown"


def test_tiny_difference_is_not_printed_as_zero():
    result = compare_sides(Claim(title="t", more={}, less=0.0), pd.Series([3.6e-10, 3.7e-10, 3.8e-10]), 0.0)
    assert make_claim_table([result])[1][2:4] == ["+3.7e-10", "+3.5e-10 to +3.9e-10"]
