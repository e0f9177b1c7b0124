"""A hook that handles a training event is part of the run, unless it declares that it is passive."""

import pytest
from tiny import SYMBOLS, InterruptAt, assert_same_run

import emergent
from emergent.base.errors import RunMismatchError
from emergent.training.hooks import can_change_training

SMALL = SYMBOLS | {"evaluation": SYMBOLS["evaluation"] | {"splits": ["train"]}}


class StopAt:
    def __init__(self, step):
        self.step = step

    @emergent.hook
    def on_validation(self, step):
        return step >= self.step


class NarrowGame:
    @emergent.hook
    def on_stage(self, stage):
        stage.scene.game.splits["train"] = stage.scene.game.splits["train"][:2]


class Renamed:
    @emergent.hook(specname="on_step")
    def count_step(self):
        pass


class EvaluationOnly:
    def on_step(self):
        """Not marked as a hook, so it is never called."""

    @emergent.hook
    def on_end(self):
        pass


class Overriding(InterruptAt):
    @emergent.hook
    def on_step(self):
        pass


@pytest.mark.parametrize(
    ("hook", "expected"),
    [(Renamed(), True), (EvaluationOnly(), False), (InterruptAt("train", 1), False), (Overriding("train", 1), True)],
)
def test_can_change_training_follows_registered_events_and_passive(hook, expected):
    assert can_change_training(hook) is expected


@pytest.mark.parametrize("hook", [StopAt(6), NarrowGame()], ids=["StopAt", "NarrowGame"])
def test_run_changed_by_a_hook_is_reused_only_with_the_same_hook(hook):
    hooked = emergent.run(SMALL, out="hooked", share="shared", hooks=[hook])
    plain = emergent.run(SMALL, out="plain", share="shared")
    assert not hooked.log.equals(plain.log)
    assert_same_run(hooked, emergent.run(SMALL, out="later", share="shared", hooks=[hook]))
    assert emergent.run(SMALL, out="hooked", hooks=[hook]).log.equals(hooked.log)
    for directory, hooks in [("hooked", []), ("hooked", [StopAt(12)]), ("plain", [hook])]:
        with pytest.raises(RunMismatchError, match=r"(StopAt|NarrowGame).*passive"):
            emergent.run(SMALL, out=directory, hooks=hooks)


def test_interrupted_extension_resumes_only_with_its_hooks():
    emergent.run(SMALL, out="run", hooks=[StopAt(6)])
    with pytest.raises(KeyboardInterrupt):
        emergent.extend("run", 4, hooks=[Renamed(), InterruptAt("train", 9)])
    with pytest.raises(RunMismatchError, match=r"train\+4.*Renamed"):
        emergent.extend("run", 4)
    assert emergent.extend("run", 4, hooks=[Renamed()]).info["stages"] == ["train", "train+4"]
