"""An identifier attribute appears in the lexicon, but metrics do not receive it."""

import numpy as np
import torch
from tiny import QUICK

import emergent


class IdentifierGame(emergent.Game):
    def build(self):
        self.attributes = {"row": list("0123"), "side": ["left", "right"]}
        self.identifiers = ("row",)
        self.splits = {"train": torch.tensor([[0, 1], [1, 1], [2, 0], [3, 1]])}


class ColumnSum(emergent.Metric):
    def of_language(self, language):
        return {"_".join(language.attributes): float(language.meanings.sum())}


def test_identifier_is_in_the_lexicon_but_hidden_from_metrics():
    run = emergent.run(
        QUICK | {"steps": 0, "game": {"type": IdentifierGame}, "metrics": {"column_sum": {"type": ColumnSum}}},
        out="run",
    )
    assert list(run.lexicon) == ["row", "side", "message"]
    assert [float(row["value"]) for row in run.rows() if row["metric"] == "side"] == [3]


def test_language_without_attributes_has_no_meanings():
    language = emergent.Language([(0,), (1,)], np.array([[0], [1]]), attributes={"row": ["a", "b"]})
    assert language.without(["row"]).meanings is None
