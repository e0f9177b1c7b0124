import pytest

import emergent


@pytest.mark.slow
def test_default_agents_learn_long_messages_for_zipfian_meanings(tmp_path):
    rows = [f"w{rank},{1 / rank}" for rank in range(1, 201)]
    (tmp_path / "zipf.csv").write_text("\n".join(["word,frequency", *rows]))
    experiment = {
        "steps": 500,
        "threads": 1,
        "data": {"meanings": str(tmp_path / "zipf.csv")},
        "game": {"type": "table", "validation": 0, "test": 0},
        "speaker": {"vocabulary": 39, "max_length": 20},
    }
    run = emergent.run(experiment, out=tmp_path / "run")
    majority_baseline = 1 / sum(1 / rank for rank in range(1, 201))
    assert run.value("symbols", "train", "weighted_accuracy") > 3 * majority_baseline
