"""Supervised learning, the default for a listener."""

from typing import Annotated

from emergent import Optimizer, OptimizerConfig, PerRun, Schedule


class CrossEntropyConfig(OptimizerConfig):
    """Settings of the `cross_entropy` optimizer."""

    learning_rate: Annotated[Schedule, PerRun] = 3e-3
    """The learning rate. A list is a schedule."""


class CrossEntropy(Optimizer):
    """Minimizes the loss of the listener's head on the targets. For discrete answers, that loss is cross-entropy."""

    config: CrossEntropyConfig
    packable = True
