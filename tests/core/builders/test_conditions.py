"""Each stage is evaluated in the game and channel that it trained in."""

import pytest
from tiny import SYMBOLS, build_plan

import emergent
from emergent.base.errors import UnusedKeyError

NOISY = SYMBOLS | {"channel": {"order": ["typos"], "typos": {"type": "symbol_noise", "substitute": 0.1}}}
QUICK = {"steps": 2, "evaluation.splits": ["train"]}


def get_error_rates(stage):
    """Return the substitution rate of each channel stage, by condition."""
    return {
        name: [channel_stage.config.substitute for channel_stage in scene.channel.stages.values()]
        for name, scene in stage.conditions.items()
    }


def test_results_and_reopened_run_use_the_stage_game():
    stages = {"easy": {}, "hard": {"game": {"distractors": 9}}}
    run = emergent.run(SYMBOLS | {"stages": stages}, QUICK | {"game.distractors": 1, "game.split": "all"})
    assert run.value("symbols", metric="chance", stage="easy") == 0.5
    assert run.value("symbols", metric="chance", stage="hard") == 0.1
    assert run.game.config.distractors == 9
    assert run.scene("symbols", "easy").game.config.distractors == 1
    for stage in stages:
        assert run.evaluate(stage=stage).value("symbols") == run.value("symbols", stage=stage)
    assert run.evaluate({"game.distractors": 3}).value("symbols", metric="chance") == 0.25


def test_stage_with_another_task_is_evaluated():
    stages = {"name": {}, "pick": {"game": {"distractors": 3}}}
    run = emergent.run(SYMBOLS | {"stages": stages}, QUICK | {"game.split": "all"})
    assert run.value("symbols", metric="chance", stage="pick") == 0.25
    assert set(run.results.stage) == {"name", "pick"}


def test_conditions_start_from_the_stage_channel_settings():
    stages = {"mild": {}, "harsh": {"channel": {"typos": {"substitute": 0.5}}}}
    conditions = {"validation": {"phase": "validation"}, "fixed": {"channel": {"typos": {"substitute": 0.2}}}}
    mild, harsh = build_plan(NOISY | {"stages": stages, "conditions": conditions}).stages
    assert get_error_rates(mild) == {"validation": [0.1], "fixed": [0.2], "channel": [0.1]}
    assert get_error_rates(harsh) == {"validation": [0.5], "fixed": [0.2], "channel": [0.5]}


def test_stage_with_another_channel_is_also_evaluated_in_the_top_level_conditions():
    stages = {"clean": {"channel": {"order": []}}, "noisy": {}}
    conditions = {"fixed": {"channel": {"typos": {"substitute": 0.2}}}}
    clean, noisy = build_plan(NOISY | {"stages": stages, "conditions": conditions}).stages
    assert get_error_rates(clean) == {"fixed": [0.2], "channel": [0.1], "symbols": []}
    assert get_error_rates(noisy) == {"fixed": [0.2], "channel": [0.1]}


def test_channel_of_one_stage_is_evaluated_and_reopened():
    run = emergent.run(SYMBOLS | {"stages": {"clean": {}, "noisy": {"channel": NOISY["channel"]}}}, QUICK)
    assert list(run.scenes("clean")) == ["symbols"]
    assert list(run.scenes()["channel"].channel.stages) == ["typos"]
    assert run.evaluate().value("channel") == run.value("channel", stage="noisy")


def test_named_conditions_replace_the_stage_default():
    stages = {"clean": {"channel": {"order": []}}, "noisy": {}}
    clean, _ = build_plan(NOISY | {"stages": stages}, {"evaluation.conditions": ["channel"]}).stages
    assert get_error_rates(clean) == {"channel": [0.1]}


def test_top_level_game_setting_that_every_stage_replaces_is_an_error():
    with pytest.raises(UnusedKeyError) as raised:
        build_plan(
            SYMBOLS | {"stages": {"only": {"game": {"distractors": 2}}}}, {"game.distractors": 1, "game.split": "all"}
        )
    assert raised.value.full_key == "game.distractors"
