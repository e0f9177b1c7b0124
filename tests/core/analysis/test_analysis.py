"""Tests of `emergent.analyze`: grouping, metric settings and third-party metrics."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

import emergent
from emergent import ConfigError, DataError, PluginError, UnknownNameError, UnusedKeyError, UserError
from emergent.cli.main import main


@pytest.fixture
def transmission_chain():
    """A transmission chain of three generations, with its rows in random order."""
    rng = np.random.default_rng(0)
    rows = [
        {"generation": generation, "item": 3 * a + b, "a": a, "b": b, "word": "".join(rng.choice(list(letters), 3))}
        for generation, letters in {10: "xyz", 2: "uvwx", 1: "klmno"}.items()
        for a in range(3)
        for b in range(3)
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


def test_grouped_metrics_match_separate_analyses(transmission_chain, capsys):
    transmission_chain.to_csv("chain.csv")
    results = emergent.analyze("chain.csv", message="word", meaning=["a", "b"], by="Generation")
    assert list(results) == ["1", "2", "10"]
    for generation, rows in transmission_chain.groupby("generation"):
        assert results[str(generation)] == emergent.analyze(rows.word, rows[["a", "b"]])
    indexed = transmission_chain.set_index("generation")
    assert emergent.analyze(indexed, message="word", meaning="a,b", by="generation") == results

    assert main(["analyze", "chain.csv", "--message=word", "--meaning=a,b", "--by=generation", "--json"]) == 0
    output = capsys.readouterr()
    assert {group: values["topsim"] for group, values in json.loads(output.out).items()} == {
        group: values["topsim"] for group, values in results.items()
    }
    assert "Read 27 messages in 3 groups by generation; meaning: a, b" in output.err


def test_per_group_id_column_raises_data_error(transmission_chain):
    with pytest.raises(DataError) as raised:
        emergent.analyze(transmission_chain.rename(columns={"item": "n"}), message="word", by="generation")
    assert "'n'" in str(raised.value)
    assert "--meaning a,b" in str(raised.value)


def test_float_meanings_reach_metric_as_numbers():
    sizes, words = [1e-5, 0.25, 3, 40, 41], ["aaaa", "aaab", "abab", "bbab", "bbbb"]
    Path("file.jsonl").write_text(
        "\n".join(json.dumps({"meaning": [size], "message": word}) for size, word in zip(sizes, words))
    )
    settings = {"topsim": {"meaning_distance": "euclidean", "message_distance": "hamming"}}
    expected = spearmanr(pdist(np.c_[sizes]), pdist([list(map(ord, word)) for word in words], "hamming")).statistic
    assert emergent.analyze("file.jsonl", metrics=settings)["topsim"] == pytest.approx(expected)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_dataframe_missing_value_raises_data_error(missing):
    with pytest.raises(DataError) as raised:
        emergent.analyze(pd.DataFrame({"a": ["x", missing], "message": ["a", "b"]}, dtype=object))
    assert "row 2" in str(raised.value)
    assert "'a'" in str(raised.value)


def test_argument_without_effect_raises_config_error(transmission_chain):
    with pytest.raises(ConfigError) as raised:
        emergent.analyze("chain.csv", [[0], [1]])
    assert raised.value.full_key == "meanings"
    with pytest.raises(UnusedKeyError) as raised:
        emergent.analyze(transmission_chain.word, metrics={"topsim": {"period": 12}})
    assert raised.value.full_key == "topsim.period"


def test_cli_set_option_nests_and_rejects_unused_settings(capsys):
    Path("angles.csv").write_text("angle,message\n0,a a\n90,a b\n180,b b\n270,b a")
    command = ["analyze", "angles.csv", "--json", "--metric", "topsim", "--set"]
    circular = "topsim.meaning_distance.angle=circular"
    assert main([*command, circular]) == 0
    assert json.loads(capsys.readouterr().out)["topsim"] == pytest.approx(1)
    invalid_settings = {
        "topsim.period": ["topsim.period=4"],
        "topsim": ["topsim=3"],
        "topsim.meaning_distance": ["topsim.meaning_distance=hamming", "--set", circular],
    }
    for expected_key, settings in invalid_settings.items():
        assert main([*command, *settings])
        assert expected_key in capsys.readouterr().err


def test_cli_repeated_column_options_accumulate(transmission_chain, capsys):
    transmission_chain.assign(c=transmission_chain.a).to_csv("chain.csv")
    options = ["--message=word", "--meaning=a", "--meaning=b", "--by=generation", "--by=c", "--metric=topsim"]
    assert main(["analyze", "chain.csv", *options, "--json"]) == 0
    output = capsys.readouterr()
    assert "in 9 groups by generation, c; meaning: a, b" in output.err
    results = emergent.analyze(
        transmission_chain, message="word", meaning="b", by=["generation", "a"], metrics="information"
    )
    assert list(results) == list(json.loads(output.out))
    for (generation, a), rows in transmission_chain.groupby(["generation", "a"]):
        assert results[f"{generation}, {a}"] == emergent.analyze(rows.word, rows[["b"]], metrics=["information"])


def test_group_values_that_could_be_versions_raise_data_error():
    assert list(emergent.analyze({"lr": ["0.001", "1e-3", "1", "1.0"], "message": "abcd"}, by="lr")) == ["1e-3", "1"]
    with pytest.raises(DataError) as raised:
        emergent.analyze({"v": ["1.1", "1.10"], "message": "ab"}, by="v")
    assert "1.1 and 1.10" in str(raised.value)
    assert "'v'" in str(raised.value)


def test_dataframe_missing_message_raises_data_error():
    with pytest.raises(DataError) as raised:
        emergent.analyze(pd.DataFrame({"a": ["x", "y"], "message": ["a", np.nan]}))
    assert "row 2" in str(raised.value)
    assert "fillna" in str(raised.value)


@pytest.mark.parametrize(("name", "expected_hint"), [("posdis", "disentanglement"), ("mantel", "topsim.permutations")])
def test_value_name_error_names_its_metric(name, expected_hint):
    with pytest.raises(UnknownNameError) as raised:
        emergent.analyze(["a", "b"], metrics=name)
    assert raised.value.full_key == name
    assert expected_hint in str(raised.value)


def make_metric_config(function):
    return {
        "type": type("CustomMetric", (emergent.Metric,), {"of_language": lambda self, language: function(language)})
    }


def test_third_party_metric_cannot_affect_other_metrics(transmission_chain):
    def mutate_language(language):
        language.messages.sort()
        language.meanings[:] = 0
        return {"sorted": 1}

    def analyze_chain(metrics):
        return emergent.analyze(transmission_chain.word, transmission_chain[["a", "b"]], metrics=metrics)

    values = analyze_chain({"custom": make_metric_config(mutate_language), "topsim": {}})
    assert values == {"sorted": 1} | analyze_chain("topsim")
    with pytest.raises(UserError) as raised:
        analyze_chain({"topsim": {}, "custom": make_metric_config(lambda _: {"topsim": 7.0})})
    assert "'topsim'" in str(raised.value)
    weighted = emergent.analyze({"a": "xy", "message": ["a", "bb"], "frequency": [3, 1]}, metrics="usage,abbreviation")
    assert weighted["weighted_mean_length"] == pytest.approx(1.25)


def test_metric_values_are_normalized_or_rejected():
    raw_values = {"n": np.int64(2), "nan": np.nan, "table": emergent.Matrix(["r"], ["a", "b"], np.array([[1, np.inf]]))}
    values = emergent.analyze(["a"], metrics={"custom": make_metric_config(lambda _: raw_values)})
    assert json.dumps([values["n"], values["table"].values]) == "[2, [[1.0, null]]]"
    assert isinstance(values["nan"], emergent.Undefined)
    for invalid_result, token in [(3.0, "3.0"), ({"all": np.arange(3)}, "'all'")]:
        with pytest.raises(PluginError) as raised:
            emergent.analyze(
                ["a"], metrics={"custom": make_metric_config(lambda _, invalid_result=invalid_result: invalid_result)}
            )
        assert "'custom'" in str(raised.value)
        assert token in str(raised.value)
