"""Keys in an agent's or a stage's section become stale when a later source changes the top-level type."""

from pathlib import Path

import pytest
from tiny import QUICK, SYMBOLS, build_plan

import emergent
from emergent.base.errors import ConfigError


def test_agent_key_is_dropped_only_if_the_new_type_lacks_it():
    def build_optimizer(type_name):
        return build_plan("frontier/dialogue", {"optimizer.type": type_name}).stages[0].scene.optimizers["asker"]

    assert build_optimizer("dqn").type_name == "dqn"
    assert build_optimizer("gumbel").config.information_bonus == 0.5


def test_saved_experiment_omits_stale_keys():
    run = emergent.run("frontier/dialogue", QUICK | {"optimizer.type": "dqn", "game.attributes": 2})
    assert build_plan(run.path / "experiment.toml").stages[0].scene.optimizers["asker"].type_name == "dqn"


def test_stage_key_is_dropped_if_the_new_type_lacks_it():
    staged = SYMBOLS | {"optimizer": {"type": "reinforce"}, "stages": {"one": {"optimizer": {"entropy": 0.3}}}}
    assert build_plan(staged, {"optimizer.type": "dqn"}).stages[0].scene.optimizers["speaker"].type_name == "dqn"


def test_misspelled_key_and_key_set_with_the_new_type_are_rejected():
    Path("typo.toml").write_text('extends = "frontier/dialogue"\nagents.asker.optimizer.entrpy = 0.1')
    with pytest.raises(ConfigError) as raised:
        build_plan("typo.toml", {"optimizer.type": "dqn"})
    assert raised.value.full_key == "agents.asker.optimizer.entrpy"
    with pytest.raises(ConfigError) as raised:
        build_plan("frontier/dialogue", {"optimizer.type": "dqn", "agents.asker.optimizer.entropy": 0.1})
    assert raised.value.full_key == "agents.asker.optimizer.entropy"
