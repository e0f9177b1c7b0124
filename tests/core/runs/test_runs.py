"""Running, resuming, opening and evaluating a run directory."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from tiny import GRAPHS, SPOKEN, SYMBOLS, TEXTBOOK_DQN, InterruptAt, assert_same_run, load_weights, write_audio

import emergent
from emergent import Run, UserError
from emergent.base.errors import (
    ConfigError,
    DivergenceError,
    IncompatibleComponentsError,
    RunDirectoryError,
    RunMismatchError,
    UntrustedCodeError,
    UnusedKeyError,
)

TWO_STAGES = SPOKEN | {
    "stages": {
        "first": {"channel": {"order": []}, "listener": {"type": "symbols", "hidden": 8}},
        "train": {},
    },
    "conditions": {"symbols": {"channel": {"order": []}}},
    "evaluation": SPOKEN["evaluation"] | {"conditions": ["symbols", "meeting"]},
}


@pytest.mark.parametrize(
    "experiment",
    [
        TWO_STAGES,
        SYMBOLS | {"optimizer": TEXTBOOK_DQN},
        SYMBOLS | {"optimizer": {"type": "reinforce", "baseline": "mean"}, "threads": 2, "precision": "float32"},
        GRAPHS | {"evaluation": {"splits": ["train"]}},
    ],
    ids=["spoken", "replay", "reinforce", "graphs"],
)
def test_interrupted_run_resumes_bitwise(experiment):
    expected = emergent.run(experiment, out="uninterrupted")
    for step in (3, 9):
        with pytest.raises(KeyboardInterrupt):
            emergent.run(experiment, out="interrupted", hooks=[InterruptAt("train", step)])
    started = []

    class RecordStages:
        passive = True

        @emergent.hook
        def on_stage(self, stage, step):
            started.append((stage.name, step))

    assert_same_run(expected, emergent.run(experiment, out="interrupted", hooks=[RecordStages()]))
    assert started == [("train", 8)]


def test_damaged_checkpoint_falls_back_to_the_previous_one():
    with pytest.raises(KeyboardInterrupt):
        emergent.run(SYMBOLS, out="interrupted", hooks=[InterruptAt("train", 9)])
    newest = Path("interrupted/checkpoints/train.8.pt")
    newest.write_bytes(newest.read_bytes()[:1000])
    assert_same_run(emergent.run(SYMBOLS, out="uninterrupted"), emergent.run(SYMBOLS, out="interrupted"))


def test_weights_depend_on_seed_but_not_on_validate_every():
    expected, frequently_validated = (
        load_weights(emergent.run(SYMBOLS)),
        load_weights(emergent.run(SYMBOLS, ["validate_every=1"])),
    )
    torch.testing.assert_close(expected, frequently_validated, rtol=0, atol=0)
    other = load_weights(emergent.run(SYMBOLS, seed=1))
    assert not any(torch.equal(expected[key], other[key]) for key in expected)


@pytest.mark.slow
def test_run_restores_torch_rng_state_and_thread_count():
    state = torch.get_rng_state()
    emergent.run(SYMBOLS, ["threads=2"])
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == 1


def test_run_does_not_overwrite_another_run_or_unrelated_files():
    run = emergent.run(SYMBOLS, out="run")
    before = {path: path.read_bytes() for path in run.path.rglob("*.*")}
    with pytest.raises(RunMismatchError, match=r"16.* 8") as raised:
        emergent.run(SYMBOLS, ["speaker.hidden=8"], out="run")
    assert raised.value.full_key == "speaker.hidden"
    assert before == {path: path.read_bytes() for path in run.path.rglob("*.*")}
    Path("notes").mkdir()
    Path("notes/results.csv").write_text("identity")
    with pytest.raises(RunDirectoryError, match="notes"):
        emergent.run(SYMBOLS, out="notes")


def test_locked_directory_rejects_a_second_run():
    class StartSecondRun:
        @emergent.hook
        def on_start(self):
            emergent.run(SYMBOLS, out="run")

    with pytest.raises(RunDirectoryError):
        emergent.run(SYMBOLS, out="run", hooks=[StartSecondRun()])


def test_moved_data_resumes_and_changed_data_does_not():
    for name in "abcd":
        write_audio(Path(f"noise/{name}.wav"))
    with pytest.raises(KeyboardInterrupt):
        emergent.run(SPOKEN, ["data.noise=noise"], out="run", hooks=[InterruptAt("train", 5)])
    shutil.move("noise", "moved")
    with pytest.raises(KeyboardInterrupt):
        emergent.run(SPOKEN, ["data.noise=moved"], out="run", hooks=[InterruptAt("train", 6)])
    write_audio(Path("moved/a.wav"), seconds=1.1)
    with pytest.raises(RunMismatchError, match="4 recorded clips"):
        emergent.run(SPOKEN, ["data.noise=moved"], out="run")


def test_later_stage_inherits_the_speaker_unless_reset():
    stages = SYMBOLS | {"stages": {"one": {}, "two": {"agents": {"speaker": {"frozen": True}}}}}
    run = emergent.run(stages)
    one, two = (run.agent("speaker", stage).state_dict() for stage in ("one", "two"))
    torch.testing.assert_close(one, two, rtol=0, atol=0)
    assert not torch.equal(*(run.agent("listener", stage).listener.head.linear.weight for stage in ("one", "two")))
    assert list(run.results.stage.unique()) == ["one", "two"]
    reset = emergent.run(stages, ["stages.two.agents.speaker.reset=true"]).agent("speaker").state_dict()
    assert not torch.equal(reset["speaker.scores.weight"], one["speaker.scores.weight"])


def test_restored_agents_reproduce_the_lexicon_and_accuracy():
    run = Run(emergent.run(SYMBOLS).path)
    meanings = run.lexicon[["s1", "s2"]].astype(int).to_numpy().tolist()
    words = run.agent("speaker").speak(meanings)
    assert words == list(run.lexicon.message)
    is_correct = torch.tensor(run.agent("listener").listen(words)) == torch.tensor(meanings)
    assert run.value("symbols", "all") == pytest.approx(is_correct.float().mean())
    assert run.value("symbols", "all", "exact") == pytest.approx(is_correct.all(1).float().mean())
    with pytest.raises(UserError):
        run.agent("speaker").speak([[0, 4]])


def test_evaluate_reproduces_results_and_keeps_the_stored_ones():
    run = emergent.run(SPOKEN)
    stored_csv = (run.path / "results.csv").read_text()
    shutil.copytree(run.path, "elsewhere")
    assert (Run("elsewhere").evaluate().path / "results.csv").read_text() == stored_csv
    loud = run.evaluate({"conditions.loud.channel.noise.snr_db": -20, "evaluation.conditions": ["loud"]})
    assert set(loud.results.condition) == {"loud"}
    assert (run.path / "results.csv").read_text() == stored_csv
    with pytest.raises(RunDirectoryError, match=r"evaluation\.json"):
        run.evaluate(out=run.path)
    with pytest.raises(UnusedKeyError) as raised:
        run.evaluate(["speaker.hidden=3"])
    assert raised.value.full_key == "speaker.hidden"
    with pytest.raises(IncompatibleComponentsError) as raised:
        run.evaluate(["game.values=7"])
    assert raised.value.full_key == "conditions.clean"
    assert len(run.agent("listener").listen(run.scene("meeting").send(["a i"]))[0]) == 2


def test_evaluation_samples_until_the_target_standard_error():
    noisy = SYMBOLS | {
        "channel": {"order": ["symbol_noise"], "symbol_noise": {"substitute": 0.4}},
        "steps": 200,
        "speaker": SYMBOLS["speaker"] | {"fixed_length": True},
    }
    run = emergent.run(
        noisy,
        {
            "evaluation.standard_error": 0.002,
            "evaluation.min_rounds": 1000,
            "evaluation.splits": ["all"],
            "checkpoint_every": 999,
        },
    )
    assert run.value("channel", "all", "standard_error") < 0.002 < 1000 < run.value("channel", "all", "rounds")
    repeats = torch.tensor([run.evaluate({"seed": seed}).value("channel", "all") for seed in range(1, 13)])
    assert 0.0005 < repeats.std() < 0.004


def test_loaded_agents_can_be_paired_and_trained():
    first, second = emergent.run(SYMBOLS), emergent.run(SYMBOLS, ["listener.hidden=8"], seed=1)
    meanings = first.game.splits["all"]
    answers = second.agent("listener").listen(first.agent("speaker").speak(meanings))
    paired = first.evaluate({"agents.listener.load": second.path})
    assert paired.value("symbols", "all") == pytest.approx((torch.tensor(answers) == meanings).float().mean())
    student = emergent.run(SYMBOLS, {"agents.speaker": {"load": first.path, "frozen": True}}, seed=2)
    assert student.lexicon.equals(first.lexicon)
    shutil.rmtree(first.path)
    assert Run(student.path).evaluate().value("symbols") == student.value("symbols")


STAGE = """
from pathlib import Path
import emergent
Path("imported").touch()
class Identity(emergent.Channel):
    def forward(self, signal):
        return signal
"""


def test_stored_run_imports_code_only_if_an_override_names_it():
    Path("user_stage.py").write_text(STAGE)
    emergent.run(SYMBOLS, {"channel.order": ["identity"], "channel.identity.type": "user_stage:Identity"}, out="run")
    with pytest.raises(UntrustedCodeError, match=r"--set=channel\.identity\.type=user_stage:Identity") as raised:
        Run("run").evaluate()
    assert raised.value.full_key == "channel.identity.type"
    assert Run("run").evaluate(["channel.identity.type=user_stage:Identity"]).value("channel") == Run("run").value(
        "channel"
    )


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_stored_run_executes_no_pickle_payload_or_program():
    run = emergent.run(SPOKEN, ["evaluation.conditions=[clean]"])
    with (run.path / "experiment.toml").open("a") as file:
        file.write('\n[programs]\nespeak = "/nowhere"\n')
    assert Run(run.path).evaluate().value("clean") == run.value("clean")
    torch.save({"agents": Payload()}, run.path / "checkpoints/train.pt", pickle_module=pickle)
    with pytest.raises(RunDirectoryError, match=r"train\.pt"):
        Run(run.path).agent("speaker")
    assert not Path("ran").exists()


def test_newer_format_is_rejected():
    run = emergent.run(SYMBOLS)
    (run.path / "run.json").write_text(json.dumps(run.info | {"format": 99}))
    with pytest.raises(RunDirectoryError, match="99"):
        Run(run.path)


def test_nan_loss_stops_the_run_and_keeps_the_last_checkpoint():
    class InjectNan:
        @emergent.hook
        def on_step(self, stage, step):
            if step == 7:
                stage.scene.agents["listener"].listener.head.linear.weight.data.fill_(torch.nan)

    with pytest.raises(DivergenceError, match=r"'listener'.* 8"):
        emergent.run(SYMBOLS, out="run", hooks=[InjectNan()])
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["train.4.pt"]


def test_evaluate_rejects_overrides_that_change_the_casts():
    run = emergent.run(SYMBOLS | {"population": {"sizes": {"speaker": 2, "listener": 2}}})
    with pytest.raises(ConfigError) as raised:
        run.evaluate({"population.neighbours": 1})
    assert raised.value.full_key == "population"
    assert run.evaluate({"population.sizes.speaker": 2}).value("symbols") == run.value("symbols")
