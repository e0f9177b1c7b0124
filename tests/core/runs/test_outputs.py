"""The location of a run's outputs, their integrity checks, and the stage that they describe."""

import os
from pathlib import Path

import pytest
from tiny import SYMBOLS, InterruptAt

import emergent
from emergent import Run
from emergent.base.errors import RunDirectoryError, UnknownNameError
from emergent.runs.outputs import OUTPUT_FILES
from emergent.runs.run_metadata import RunMetadata

SMALL = SYMBOLS | {"steps": 2, "evaluation": SYMBOLS["evaluation"] | {"splits": ["train"]}}


def test_output_truncated_at_a_line_end_is_written_again():
    emergent.run(SMALL, {"population.sizes.speaker": 2}, out="run")
    for name in (*OUTPUT_FILES, "lexicons/speaker2.csv"):
        content = Path("run", name).read_bytes()
        os.truncate(Path("run", name), content.find(b"\n") + 1)
        emergent.run(SMALL, {"population.sizes.speaker": 2}, out="run")
        assert Path("run", name).read_bytes() == content, name


def test_truncated_results_are_not_read():
    run = emergent.run(SMALL, out="run")
    os.truncate("run/results.csv", 100)
    with pytest.raises(RunDirectoryError, match=r"results\.csv"):
        run.value("symbols")


@pytest.mark.parametrize("name", ["lexicon.csv", "lexicons/speaker2.csv", "log.csv"])
def test_truncated_lexicon_or_log_is_not_read(name):
    run = emergent.run(SMALL, {"population.sizes.speaker": 2}, out="run")
    path = Path("run", name)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    with pytest.raises(RunDirectoryError, match=f"{path.name} is truncated"):
        run.log if name == "log.csv" else emergent.analyze("run")


def test_log_is_readable_after_the_retraining_of_a_stage_is_interrupted():
    experiment = SMALL | {"stages": {"one": {}, "two": {}}}
    run = emergent.run(experiment, out="run")
    expected = run.log
    Path("run/checkpoints/two.pt").unlink()
    with pytest.raises(KeyboardInterrupt):
        emergent.run(experiment, out="run", hooks=[InterruptAt("two", 1)])
    assert set(run.log.stage) == {"one"}
    assert emergent.run(experiment, out="run").log.equals(expected)


def test_run_killed_before_its_last_write_to_run_json_is_completed(monkeypatch):
    update = RunMetadata.update

    def interrupt_last_write(self, **changes):
        if "lexicon" in changes:
            raise KeyboardInterrupt
        update(self, **changes)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunMetadata, "update", interrupt_last_write)
        emergent.run(SMALL, out="killed")
    assert Path("killed/results.csv").exists()
    assert emergent.run(SMALL, out="killed").info == emergent.run(SMALL, out="uninterrupted").info


def test_default_directory_depends_on_the_content_of_a_dict_experiment():
    paths = [emergent.run(SMALL | {"steps": steps}).path for steps in (1, 2, 1)]
    assert paths[0] == paths[2] != paths[1]


def test_value_does_not_fall_back_to_an_earlier_stage():
    stages = {"one": {}, "two": {}}
    emergent.run(SMALL | {"stages": stages}, out="run")
    expected, path = Run("run").value("symbols", stage="one"), Path("run/results.csv")
    path.write_text(path.read_text().replace("two,symbols,", "two,channel,"))
    assert Run("run").value("symbols", stage="one") == expected
    with pytest.raises(UnknownNameError, match=r"'two'.*: one$"):
        Run("run").value("symbols")
