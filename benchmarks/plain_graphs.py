"""The reference implementation of the graph benchmark: the same agents in plain torch-geometric, with its DataLoader.

The graphs and the rounds are precomputed, so a step consists only of batching and training.
"""

import itertools
import random
from collections.abc import Callable

import torch
from torch import Tensor, nn

from emergent_builtins.networks.geometric import Data, GCNConv

# isort: split
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool


class Encoder(nn.Module):
    """Two graph convolutions, mean pooling and a linear layer."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.conv1, self.conv2, self.output = (
            GCNConv(7, hidden),
            GCNConv(hidden, hidden),
            nn.Linear(hidden, hidden),
        )

    def forward(self, graphs: Batch) -> Tensor:
        """Return graph embeddings of shape (batch, hidden)."""
        nodes = self.conv2(self.conv1(graphs.x, graphs.edge_index).relu(), graphs.edge_index).relu()
        return self.output(global_mean_pool(nodes, graphs.batch))


def _make_star(types: tuple[int, ...]) -> Data:
    """Return a star graph with three leaves, whose features are their one-hot attribute and type."""
    leaves = torch.cat([torch.eye(3), torch.eye(4)[list(types)]], 1)
    return Data(torch.cat([torch.zeros(1, 7), leaves]), torch.tensor([[0, 0, 0, 1, 2, 3], [1, 2, 3, 0, 0, 0]]))


def build_train_step(
    batch_size: int, distractors: int, hidden: int, vocabulary: int, device: str
) -> Callable[[int], None]:
    """Return a function that takes one training step, with straight-through Gumbel-softmax messages of one symbol."""
    stars = [_make_star(types) for types in itertools.product(range(4), repeat=3)]
    rounds = [random.sample(stars, distractors + 1) for _ in range(20 * batch_size)]
    loader = DataLoader(rounds, batch_size, shuffle=True)  # Yields one Batch per position; the target is first.
    batches = (batch for _ in itertools.count() for batch in loader)
    sender = nn.Sequential(Encoder(hidden), nn.Linear(hidden, vocabulary))
    receiver, embedding = Encoder(hidden), nn.Linear(vocabulary, hidden)
    optimizer = torch.optim.Adam(nn.ModuleList([sender, receiver, embedding]).to(device).parameters(), fused=True)

    def train_step(_: int) -> None:
        candidates = [graphs.to(device) for graphs in next(batches)]
        message_embeddings = embedding(nn.functional.gumbel_softmax(sender(candidates[0]), hard=True))
        logits = torch.stack([(receiver(graphs) * message_embeddings).sum(1) for graphs in candidates], 1)
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, torch.zeros(batch_size, dtype=torch.long, device=device)).backward()
        optimizer.step()

    return train_step
