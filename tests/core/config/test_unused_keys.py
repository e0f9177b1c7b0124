"""A setting that has no effect is an error, in a file and on the command line."""

from pathlib import Path

import pytest
import tomli_w
from tiny import SPOKEN, SYMBOLS

import emergent
from emergent import UnknownNameError, UnusedKeyError
from emergent.config.sources import ConfigSection

SKIPPED_STAGE = {"channel.order": ["symbol_noise"], "channel.skip": ["symbol_noise"]}

# The key at fault, its value, the other overrides, the error type, and a token that the message must contain.
CASES = [
    ("data.meanings", ".", {}, UnusedKeyError, ""),
    ("metrics.topsym", False, {}, UnusedKeyError, "'topsim'"),
    ("hooks.snapshot", False, {}, UnusedKeyError, "'snapshots'"),
    ("conditions.symbol", False, {}, UnusedKeyError, "'symbols'"),
    ("stages.second", False, {}, UnusedKeyError, "'second'"),
    ("agents.listener.speaker.hidden", 3, {}, UnusedKeyError, ""),
    ("optimizer.epsilon", 0.5, {"agents.speaker.frozen": True}, UnusedKeyError, "'speaker'"),
    ("game.test", 0.3, {"game.split": "all"}, UnusedKeyError, ""),
    ("listener.encoder.gain", 2, {}, UnusedKeyError, ""),
    ("optimizer.length_cost", 0.1, {"speaker.fixed_length": True}, UnusedKeyError, ""),
    ("channel.learning_rate", 0.1, {}, UnusedKeyError, ""),
    ("optimizer.betas", [0.5, 0.5], {"optimizer.algorithm": "SGD"}, UnusedKeyError, "SGD"),
    ("optimizer.learning_rates.encodr", 0.1, {}, UnknownNameError, "'encoder'"),
    ("channel.symbol_noise.insert", 0.1, SKIPPED_STAGE, UnusedKeyError, ""),
    ("population.neighbours", 2, {}, UnusedKeyError, "population.sizes"),
    ("metrics.population.splits", ["train", "tests"], {}, UnusedKeyError, "'test'"),
    ("metrics.substitution", {}, {"game.split": "all"}, UnusedKeyError, "test"),
    ("metrics.teaching.steps", 3, {"evaluation.splits": ["test"]}, UnusedKeyError, "train"),
    ("metrics.acoustic_topsim", {}, {}, UnusedKeyError, "frames"),
    ("metrics.phone_errors", {}, {}, UnusedKeyError, "symbols"),
    ("curves", ["tests"], {}, UnknownNameError, "'test'"),
    ("agents.speaker.reset", True, {}, UnusedKeyError, ""),
]


@pytest.mark.parametrize(("key", "value", "context", "error_type", "token"), CASES, ids=[case[0] for case in CASES])
def test_ineffective_setting_is_rejected_in_overrides_and_files(key, value, context, error_type, token):
    settings = context | {key: value}
    config = ConfigSection.from_dict(SYMBOLS, "") | ConfigSection.from_dotted_keys(settings, "")
    Path("parent.toml").write_text(tomli_w.dumps(config.to_dict()))
    Path("child.toml").write_text('extends = "parent.toml"\nseed = 1')
    sources = [(SYMBOLS, settings), ("parent.toml", []), ("parent.toml", ["seed=2"]), ("child.toml", [])]
    for experiment, overrides in sources:
        with pytest.raises(error_type) as raised:
            emergent.check(experiment, overrides)
        assert raised.value.full_key == key
        assert token in str(raised.value)


def test_setting_made_ineffective_by_a_later_source_is_accepted():
    Path("loud.toml").write_text(tomli_w.dumps(SPOKEN | {"channel": {"noise": {"snr_db": 0}}}))
    Path("quiet.toml").write_text('extends = "loud.toml"\nchannel.skip = ["noise"]')
    summary = emergent.check("quiet.toml")
    assert "noise: noise" not in summary
    assert summary == emergent.check("loud.toml", ["channel.skip=[noise]"])
