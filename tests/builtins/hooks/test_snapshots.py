"""The snapshots hook with a metric from a user's module."""

from pathlib import Path

from tiny import SYMBOLS

import emergent

METRIC_SOURCE = """
import emergent

class RowCount(emergent.Metric):
    def of_language(self, language):
        return {"row_count": len(language.messages)}
"""


def test_snapshots_log_a_user_metric():
    Path("row_count.py").write_text(METRIC_SOURCE)
    run = emergent.run(SYMBOLS, {"steps": 1, "hooks.snapshots.metrics": ["row_count:RowCount"]})
    assert run.log.query("metric == 'row_count'").value.tolist() == [len(run.game.splits["train"])]
