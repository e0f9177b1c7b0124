"""Each combiner against a per-receiver reference."""

import pytest
import torch

import emergent
from emergent import Setup


@pytest.mark.parametrize("name", ["mean", "attention"])
@pytest.mark.parametrize("sender_count", [1, 4])
def test_combiner_matches_reference_on_audible_messages(name, sender_count):
    combiner = emergent.create("combiner", name, Setup(width=5))
    queries, messages = torch.randn(1, 3, 5), torch.randn(1, sender_count, 5)
    mask = torch.tensor([[[True, False, True, True], [True, False, False, False], [False] * 4]])[..., :sender_count]
    expected = torch.zeros(3, 5)
    for receiver in range(2):
        audible = messages[:, mask[0, receiver]]
        if name == "mean":
            expected[receiver] = audible.mean(1)
        else:
            query, keys = combiner.query(queries[:, receiver, None]), combiner.key(audible)
            expected[receiver] = torch.nn.functional.scaled_dot_product_attention(query, keys, audible)
    torch.testing.assert_close(combiner(queries, messages, mask)[0], expected)
