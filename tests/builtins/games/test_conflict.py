"""The conflict game, compared with angles that are computed with complex numbers."""

import numpy as np
import pytest

import emergent
from emergent import UserError

SHORT = {"threads": 1, "steps": 400, "evaluation.splits": ["all"]}


def compute_mean_angle(first, second):
    return np.abs(np.angle(np.exp(1j * np.deg2rad(first - second)), deg=True)).mean()


def test_agents_are_scored_against_separate_targets():
    run = emergent.run("frontier/conflict", SHORT | {"game.bias": 40, "steps": 150})
    angles = np.arange(360)
    words = run.agent("speaker").speak([{"angle": angle} for angle in angles])
    answers = np.array(run.agent("listener").listen(words))[:, 0]
    speaker_error, listener_error = compute_mean_angle(answers, angles), compute_mean_angle(answers, angles + 40)
    expected = {
        "speaker_error": speaker_error,
        "listener_error": listener_error,
        "total_error": speaker_error + listener_error,
    }
    expected |= {"accuracy": 1 - (speaker_error + listener_error) / 360, "reward_speaker": 1 - speaker_error / 180}
    assert {name: run.value("symbols", "all", name) for name in expected} == pytest.approx(expected, rel=1e-4)
    assert 'alt="targets and answers"' in emergent.report(run).read_text()


@pytest.mark.parametrize(("learner", "other"), [("speaker", "listener"), ("listener", "speaker")])
def test_only_learning_agent_minimizes_its_error(learner, other):
    cooperative_run = emergent.run("frontier/conflict", SHORT | {"game.bias": 0, "steps": 150})
    frozen_partner = {f"agents.{other}.load": str(cooperative_run.path), f"agents.{other}.frozen": True}
    run = emergent.run("frontier/conflict", SHORT | frozen_partner | {"game.bias": 120, "steps": 150})
    assert run.value("symbols", "all", f"{learner}_error") < 30
    assert run.value("symbols", "all", f"{other}_error") > 90


def test_gumbel_is_rejected_for_speaker_with_own_reward():
    with pytest.raises(UserError, match="gumbel"):
        emergent.check("frontier/conflict", {"optimizer.type": "gumbel"})
