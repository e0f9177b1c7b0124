"""`extend` continues a finished run in its directory."""

from pathlib import Path

import pytest
import torch
from tiny import SYMBOLS, TEXTBOOK_DQN, InterruptAt, load_weights

import emergent
from emergent import Run, UserError
from emergent.base.errors import RunMismatchError
from emergent.cli.main import main

CONSTANT_SCHEDULES = SYMBOLS | {"optimizer": TEXTBOOK_DQN | {"epsilon": 0.2, "learning_rate": 0.001}}


@pytest.mark.parametrize("algorithm", ["AdamW", "RMSprop"])
@pytest.mark.slow
def test_extend_without_schedules_equals_a_longer_run(algorithm):
    overrides = {"agents.listener.optimizer.algorithm": algorithm}
    short, long = (
        emergent.run(CONSTANT_SCHEDULES, overrides, out="short"),
        emergent.run(CONSTANT_SCHEDULES, overrides | {"steps": 30}, out="long"),
    )
    original_results, original_weights = short.results, load_weights(short)
    assert main(["extend", "short", "--steps", "6", "--no-report"]) == 0
    with pytest.raises(KeyboardInterrupt):
        emergent.extend("short", 12, hooks=[InterruptAt("train", 26)])
    assert Run("short").info["stages"] == ["train", "train+6"]
    with pytest.raises(RunMismatchError, match="12") as raised:
        emergent.extend("short", 5)
    assert raised.value.full_key == "steps"
    extended = emergent.extend("short", 12)
    torch.testing.assert_close(load_weights(extended), load_weights(long), rtol=0, atol=0)
    assert extended.log.equals(long.log)
    assert extended.lexicon.equals(long.lexicon)
    assert extended.value("symbols") == long.value("symbols") == extended.evaluate().value("symbols")
    assert list(extended.results.stage.unique()) == ["train", "train+6", "train+18"]
    assert extended.results.query("stage == 'train'").equals(original_results)
    assert torch.equal(
        extended.agent("speaker", "train").speaker.start, original_weights["speaker", "speaker", "start"]
    )
    assert emergent.run(CONSTANT_SCHEDULES, overrides, out="short").results.equals(extended.results)


def test_extend_keeps_final_schedule_values_and_ignores_early_stopping():
    stopping = {"hooks.early_stopping": {"metric": "reward", "target": 0.01}}
    run = emergent.run(SYMBOLS, stopping | {"optimizer.learning_rate": [0.1, 0]}, out="run")
    assert run.log.step.max() == 6
    first_weights = load_weights(emergent.extend(run, 6))
    second_weights = load_weights(emergent.extend(run, 12))
    assert Run("run").log.step.max() == 24
    unchanged = {key[0] for key in second_weights if torch.equal(second_weights[key], first_weights[key])}
    assert unchanged == {"speaker"}


def test_moved_run_speaks_and_listens_by_name_without_its_data():
    Path("animals.csv").write_text("kind,size\nbird,small\nbird,large\nfish,small\nfish,large\n")
    run = emergent.run(SYMBOLS | {"game": {"type": "table", "split": "all"}, "data": {"meanings": "animals.csv"}})
    Path("animals.csv").unlink()
    copy = Run(run.path.rename("copy"))
    rows, speaker, listener = copy.lexicon, copy.agent("speaker"), copy.agent("listener")
    assert speaker.speak(rows[["size", "kind"]].to_dict("records")) == list(rows.message)
    assert speaker.speak(rows[["kind", "size"]].to_numpy().tolist()) == list(rows.message)
    ((kind, size),) = listener.listen(["0 1"])
    assert listener.listen(["0 1"], names=True) == [{"kind": ["bird", "fish"][kind], "size": ["large", "small"][size]}]
    with pytest.raises(UserError, match=r"'smal'.*'small'"):
        speaker.speak([{"kind": "bird", "size": "smal"}])


def test_extend_command_interrupted_in_its_report_does_not_extend_twice(monkeypatch):
    def interrupt(run):
        raise KeyboardInterrupt

    emergent.run(SYMBOLS, out="run")
    monkeypatch.setattr(emergent, "report", interrupt)
    assert main(["extend", "run", "--steps", "2"]) == 130
    for expected_stage in ("train+2", "train+4"):
        assert main(["extend", "run", "--steps", "2", "--no-report"]) == 0
        assert Run("run").info["stages"][-1] == expected_stage


def test_run_with_a_setting_without_effect_extends():
    Path("base.toml").write_text("optimizer.length_cost = 0.1")
    run = emergent.run(SYMBOLS | {"extends": "base.toml"}, {"speaker.fixed_length": True}, out="run")
    assert "length_cost" not in run.info["experiment"]["optimizer"]
    for expected_stage in ("train+2", "train+4"):
        assert emergent.extend("run", 2).info["stages"][-1] == expected_stage
    with pytest.raises(RunMismatchError):
        emergent.run("run/experiment.toml", {"speaker.fixed_length": False}, out="run")
