"""A graph neural network from torch-geometric, pooled over the nodes."""

from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Config, Encoder
from emergent_builtins.networks import geometric
from emergent_builtins.networks.geometric import Data, scatter


class GraphEncoderConfig(Config):
    """Settings of the `graphs` encoder."""

    layer: Literal["gcn", "sage", "gat", "gin"] = "gcn"
    """The layer type: GCN (Kipf and Welling), GraphSAGE, graph attention, or the graph isomorphism network."""
    layers: int = Field(2, ge=1, le=100)
    """Number of message-passing layers, each followed by a ReLU."""
    pooling: Literal["mean", "sum", "max"] = "mean"
    """The reduction from node vectors to the graph's vector."""
    gain: float = Field(3.0, gt=0)
    """Factor on each layer's initial weight matrices. At 1, averaging makes the vectors of all graphs nearly equal."""
    batch_norm: bool = False
    """Apply batch normalization to the pooled vectors. The graph paper does not."""


class GraphEncoder(Encoder):
    """The graph paper's encoder is a GCN with mean pooling, which is the default."""

    config: GraphEncoderConfig
    packable = True
    takes = "graphs"

    def build(self) -> None:
        """Create the message-passing layers and the output layer."""
        width = self.setup.width
        input_sizes = [self.input.size] + [width] * (self.config.layers - 1)
        self.layers = nn.ModuleList(self._build_layer(size, width) for size in input_sizes)
        for parameter in self.layers.parameters():
            if parameter.dim() == 2:
                parameter.data *= self.config.gain
        self.norm: Any = nn.BatchNorm1d(width) if self.config.batch_norm else nn.Identity()
        self.output = nn.Linear(width, width)

    def _build_layer(self, in_features: int, width: int) -> nn.Module:
        if self.config.layer == "gcn":
            return geometric.GCNConv(in_features, width, normalize=False)
        if self.config.layer == "gin":
            return geometric.GINConv(nn.Sequential(nn.Linear(in_features, width), nn.ReLU(), nn.Linear(width, width)))
        if self.config.layer == "gat":
            return geometric.GATConv(in_features, width, add_self_loops=False)
        return geometric.SAGEConv(in_features, width)

    def forward(self, graphs: Data) -> Tensor:
        """Map a batch of graphs to vectors (count, width)."""
        use_dense = self.config.layer == "gcn" and "shared_adjacency" in graphs
        pooled = self._encode_dense(graphs) if use_dense else self._encode_sparse(graphs)
        if len(pooled) == 1 and self.config.batch_norm:  # One graph has no batch variance: use the running statistics.
            norm = self.norm
            return self.output(
                nn.functional.batch_norm(pooled, norm.running_mean, norm.running_var, norm.weight, norm.bias)
            )
        return self.output(self.norm(pooled))

    def _encode_sparse(self, graphs: Data) -> Tensor:
        """Return the pooled node vectors, by message passing along ``graphs.edge_index``."""
        nodes, graph_indices, edge_index = graphs.x, graphs.batch, graphs.edge_index
        graph_count = len(graphs.bag)
        if self.config.layer in ("gcn", "gat"):
            nodes = nn.functional.pad(nodes, (0, 0, 0, 1))  # A padding node, in an additional graph.
            graph_indices = nn.functional.pad(graph_indices, (0, 1), value=graph_count)
            edge_index = _replace_self_loops(edge_index, len(nodes))
        edge_arguments = [edge_index]
        if self.config.layer == "gcn":
            sources, targets = edge_index
            scale = scatter(torch.ones_like(targets, dtype=torch.float32), targets, dim_size=len(nodes)).rsqrt()
            edge_arguments.append(scale[sources] * scale[targets])  # Kipf and Welling's degree normalization.
        for layer in self.layers:
            nodes = layer(nodes, *edge_arguments).relu()
        return _pool_nodes(nodes, graph_indices, graph_count + 1, self.config.pooling)[:-1]  # Drops the padding graph.

    def _encode_dense(self, graphs: Data) -> Tensor:
        """Return the pooled node vectors of a GCN, by products with the adjacency matrix that all graphs share."""
        adjacency = graphs.shared_adjacency
        nodes = graphs.x.unflatten(0, (-1, len(adjacency))).transpose(0, 1)
        for layer in self.layers:
            aggregated = (adjacency @ nodes.flatten(1)).view(-1, nodes.shape[2])
            # The in-place ReLU precedes the reshape. On a view, its gradient would be copied twice.
            rows = nn.functional.linear(aggregated, layer.lin.weight, layer.bias).relu_()  # type: ignore[union-attr, arg-type]
            nodes = rows.unflatten(0, nodes.shape[:2])
        reduction = "amax" if self.config.pooling == "max" else self.config.pooling
        return getattr(nodes, reduction)(0)


def _replace_self_loops(edge_index: Tensor, node_count: int) -> Tensor:
    """Add one self-loop per node. Existing loops move to the last node, which is padding, to keep the shape static."""
    loops = torch.arange(node_count, device=edge_index.device).expand(2, -1)
    return torch.cat([edge_index.masked_fill(edge_index[0] == edge_index[1], node_count - 1), loops], 1)


def _pool_nodes(nodes: Tensor, graph_indices: Tensor, graph_count: int, pooling: str) -> Tensor:
    if pooling == "max":  # Zero is a valid initial value, because the nodes are outputs of a ReLU.
        index = graph_indices[:, None].expand_as(nodes)
        return nodes.new_zeros(graph_count, nodes.shape[1]).scatter_reduce(0, index, nodes, "amax")
    return scatter(nodes, graph_indices, dim_size=graph_count, reduce=pooling)
