"""The experiment that a run of any preset saves resumes and extends, and its probe replays."""

import pytest
from tiny import build_plan

import emergent
from emergent import Run
from emergent.base import registry


def get_short_overrides(preset):
    """Return overrides that train the longest stage and every recogniser for one step, and evaluate no split."""
    full_plan = build_plan(preset)
    step_scale = 1 / max(stage.settings.steps for stage in full_plan.stages)
    recognisers = {
        ".".join(key): 1 for key in full_plan.resolved_config.entries if "channel" in key and key[-1] == "steps"
    }
    return {"threads": 1, "step_scale": step_scale, "evaluation.splits": [], **recognisers}


@pytest.mark.slow
@pytest.mark.parametrize("preset", registry.list_names("preset"))
def test_saved_experiment_resumes_and_extends(preset):
    first = emergent.run(preset, get_short_overrides(preset), out="run")
    stages = first.info["stages"]
    assert emergent.run("run/experiment.toml", out="run").info == first.info
    assert emergent.extend("run", 1).info["stages"] == [*stages, f"{stages[-1]}+1"]
    assert Run("run").scenes()
