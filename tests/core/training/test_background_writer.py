"""Checkpoints that are written in the background hold the state at the step that they name."""

import threading

import pytest
import torch
from tiny import SYMBOLS, assert_same_run

import emergent
from emergent.training.background_writer import BackgroundWriter
from emergent.training.trainer import Engine


def test_checkpoint_has_the_values_at_submission():
    stack, saved, may_save = torch.arange(12.0).view(2, 2, 3), [], threading.Event()
    save = lambda state: may_save.wait() and saved.append(state)  # noqa: E731
    writer = BackgroundWriter()
    writer.submit([(save, {"step": index, "components": {"agent": {"w": stack[index].t()}}}) for index in range(2)])
    stack.zero_()
    may_save.set()
    writer.wait()
    values = {state["step"]: state["components"]["agent"]["w"].tolist() for state in saved}
    assert values == {0: [[0, 3], [1, 4], [2, 5]], 1: [[6, 9], [7, 10], [8, 11]]}


def test_write_error_is_raised_by_wait(tmp_path):
    writer = BackgroundWriter()
    writer.submit([(lambda state: (tmp_path / "missing" / "file").write_text(""), {"components": {}})])
    with pytest.raises(FileNotFoundError):
        writer.wait()


class Interrupt:
    passive = True

    @emergent.hook
    def on_step(self, step):
        if step == 10:
            raise KeyboardInterrupt


def test_run_resumes_from_a_background_checkpoint(monkeypatch, tmp_path):
    expected = emergent.run(SYMBOLS, out="uninterrupted")
    monkeypatch.setattr(Engine, "writes_in_background", True)
    with pytest.raises(KeyboardInterrupt):
        emergent.run(SYMBOLS, out="resumed", hooks=[Interrupt()])
    assert (tmp_path / "resumed" / "checkpoints" / "train.8.pt").exists()
    assert_same_run(emergent.run(SYMBOLS, out="resumed"), expected)
