"""The validation of a sweep's selectors before training."""

from pathlib import Path

import pytest
import tomli_w
from tiny import SYMBOLS

from emergent import ConfigError, UnknownNameError
from emergent.base import registry
from emergent.sweeps.cells import SweepFile
from emergent.sweeps.validation import validate_sweep

VARIANTS = {"a": {"grid": {"optimizer.entropy": [0.0]}}, "b": {"grid": {"optimizer.entropy": [0.0, 0.5]}}}
ONE_RESULT = {"variant": "a", "split": "test"}


def validate_report(report, overrides=(), quick=False, **settings):
    Path("base.toml").write_text(tomli_w.dumps(SYMBOLS | {"optimizer": {"type": "reinforce"}}))
    sweep = {"experiment": "base.toml", "variants": VARIANTS, "report": report} | settings
    Path("sweep.toml").write_text(tomli_w.dumps(sweep))
    return validate_sweep(SweepFile("sweep.toml", overrides, quick))


def make_equivalence(**settings):
    return {"comparisons": {"claims": [{"title": "claim", **settings}]}}


def make_claim(more, less=0):
    return {"comparisons": {"claims": [{"title": "claim", "more": more, "less": less}]}}


def make_table(**settings):
    table = {"title": "table", "rows": {"a": {"variant": "a"}}, "columns": {"accuracy": {}}}
    return {"comparisons": {"tables": [table | settings]}}


def make_plot(x, selector):
    return {"plots": {"lines": [{"title": "plot", "x": x, "lines": {"line": selector}}]}}


@pytest.mark.parametrize(
    ("report", "error_type", "tokens"),
    [
        (make_claim({"varient": "a"}), UnknownNameError, ["'claim', more", "'varient'", "'variant'"]),
        (make_claim({"variant": "c"}), UnknownNameError, ["variant=c", "a, b"]),
        (make_claim({"variant": "a", "optimizer.entropy": 0.5}), UnknownNameError, ["entropy=0.5", "variant=a"]),
        (make_claim(ONE_RESULT | {"split": ["train", "tset"]}), UnknownNameError, ["split=tset", "'test'"]),
        (make_claim(ONE_RESULT | {"stage": "other"}), UnknownNameError, ["stage=other"]),
        (make_claim(ONE_RESULT | {"condition": "room"}), UnknownNameError, ["condition=room"]),
        (make_claim(ONE_RESULT | {"metric": "topsin"}), UnknownNameError, ["metric=topsin", "'topsim'"]),
        (make_claim(ONE_RESULT | {"seed": 3}), UnknownNameError, ["seed=3"]),
        (make_claim({"variant": "a"}), ConfigError, ['"split" = [']),
        (make_claim(ONE_RESULT, {"variant": "b", "split": "test"}), ConfigError, ["less:", '"optimizer.entropy" = [']),
        (make_equivalence(equal=[ONE_RESULT, 0.5]), ConfigError, ["margin", "got equal"]),
        (make_equivalence(more=ONE_RESULT, less=0, margin=0.1), ConfigError, ["got more and less and margin"]),
        (make_equivalence(equal=[0.5, {"variant": "c"}], margin=0.1), UnknownNameError, ["equal[1]", "variant=c"]),
        (make_claim(1, 0), ConfigError, ["more=1", "less=0"]),
        (make_table(rows={"b": {"variant": "b"}}), ConfigError, ["'b'", "'accuracy'", '"optimizer.entropy" = [']),
        (make_table(splits=["train"], where={"split": "test"}), ConfigError, ["'train'"]),
        ({"comparisons": {"lexicons": {"words": {"variant": "b"}}}}, ConfigError, ["'words'", "entropy = 0.5"]),
        (make_plot("optimizer.entrpy", ONE_RESULT), UnknownNameError, ["'optimizer.entrpy'", "'optimizer.entropy'"]),
        (make_plot("optimizer.entropy", {"split": "test"}), ConfigError, ['"variant" = [']),
        (make_plot("step", {"variant": "a"}), ConfigError, ['"split" = [']),
        (make_plot("step", ONE_RESULT), UnknownNameError, ["split=test"]),
        (make_plot("step", {"variant": "a", "metric": "rewad"}), UnknownNameError, ["'reward'"]),
        (
            {"plots": {"matrices": {"m": {"variant": "a", "metric": "substitution"}}}},
            UnknownNameError,
            ["metric=substitution"],
        ),
    ],
)
def test_invalid_selector_raises_before_training(report, error_type, tokens):
    ((section, settings),) = report.items()
    (key,) = settings
    with pytest.raises(error_type) as raised:
        validate_report(report)
    assert raised.value.full_key.startswith(f"report.{section}.{key}")
    assert [token for token in tokens if token not in str(raised.value)] == []


@pytest.mark.parametrize(
    "report",
    [
        make_claim({"variant": "b", "split": "test", "optimizer.entropy": 0}),
        make_claim({"variant": "b", "split": "test", "optimizer": {"entropy": 0.5}}),
        make_claim({"variant": "b", "split": ["train", "test"], "optimizer.entropy": [0, 0.5]}),
        make_claim(ONE_RESULT | {"seed": 0}, ONE_RESULT | {"seed": 1}),
        make_claim(ONE_RESULT | {"metric": "topsim", "stage": "train+50"}),
        make_table(where={"split": "test"}),
        make_plot("optimizer.entropy", {"variant": "b", "split": "test"}),
        make_plot("step", {"variant": "a", "split": "validation"}),
        make_plot("step", {"variant": "a", "metric": "loss_speaker"}),
    ],
)
def test_valid_selector_is_accepted(report):
    assert len(validate_report(report).pack_specs) == 9


def test_metric_that_one_variant_disables_is_an_error_only_for_that_variant():
    variants = {"a": {}, "b": {"set": {"metrics.topsim": False}}}
    more, less = ({"variant": name, "split": "all", "metric": "topsim"} for name in "ab")
    with pytest.raises(UnknownNameError, match="less: metric=topsim") as raised:
        validate_report(make_claim(more, less), variants=variants)
    assert raised.value.full_key == "report.comparisons.claims"


def test_selector_may_match_cells_that_quick_or_a_seeds_override_omits():
    report = make_claim(ONE_RESULT | {"seed": 2})
    assert len(validate_report(report, ["seeds=1"]).pack_specs) == 3
    Path("sweep.toml").write_text(Path("sweep.toml").read_text() + "\n[quick]\nvariants.a = false")
    assert len(validate_sweep(SweepFile("sweep.toml", quick=True)).pack_specs) == 6


@pytest.mark.slow
@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("study", registry.list_names("sweep"))
def test_built_in_study_is_valid(study, quick):
    file = SweepFile(study, quick=quick)
    assert list(validate_sweep(file).pack_specs) == file.cells
