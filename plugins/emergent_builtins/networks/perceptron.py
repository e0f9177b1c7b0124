"""The multilayer perceptron that the heads use."""

from torch import nn


def build_perceptron(width: int, hidden_layer_count: int, out_features: int) -> nn.Sequential:
    """Return ``hidden_layer_count`` ReLU layers of size ``width``, followed by a linear output layer."""
    hidden_layers = [layer for _ in range(hidden_layer_count) for layer in (nn.Linear(width, width), nn.ReLU())]
    return nn.Sequential(*hidden_layers, nn.Linear(width, out_features))
