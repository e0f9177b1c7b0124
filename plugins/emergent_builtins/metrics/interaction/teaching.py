"""Ease of teaching: how quickly a new listener learns the language (after Li and Bowling, 2019)."""

import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from pydantic import Field

from emergent import Agent, Config, Metric, Optimizer, Scene, Trial, Undefined, Value
from emergent_builtins.networks.reinitialization import reinitialize

BATCH_SIZE = 32


class TeachingConfig(Config):
    """The settings of the metric ``teaching``."""

    steps: int = Field(100, ge=1, le=10**6)
    """The number of training steps of the new listener, each on 32 rounds."""
    learning_rate: float = Field(0.003, gt=0)
    """The learning rate of the new listener's Adam optimizer."""


class EaseOfTeaching(Metric):
    """``ease_of_teaching``, in [0, 1], is the mean accuracy of a reinitialized listener over its first training steps.

    The listener is trained with cross-entropy on the split ``train``, and the speaker is not updated.
    """

    config: TeachingConfig
    per_speaker = True

    def skips(self, scene: Scene, split: str) -> str:
        """Skip every split except ``train``."""
        return "" if split == "train" else "it measures only the split train"

    def of_play(self, trial: Trial) -> Mapping[str, Value]:
        """Train a reinitialized copy of the listener, and return ``ease_of_teaching``."""
        if self.skips(trial.scene, trial.split):
            return {}
        scene = trial.scene.recast(trial.scene.casts[0])
        listening_agents = [agent for agent in scene.agents.values() if agent.listener]
        if len(listening_agents) != 1 or listening_agents[0].speaker:
            return {"ease_of_teaching": Undefined("it requires exactly one agent that listens, and it must not speak")}
        [agent] = listening_agents
        listener = agent.listener
        assert listener
        if listener.head and listener.head.acts:
            return {"ease_of_teaching": Undefined("it requires a listener that is trained on targets, not on rewards")}
        # "pupil" seeds the initialization, so changing that string would change the results.
        student = Agent(agent.name, agent.role, scene.game.show, listener=reinitialize(listener, "pupil"))
        optimizer = Optimizer(listener.setup, learning_rate=self.config.learning_rate)
        optimizer.take_charge(student)
        trial.restart()
        scene = replace(scene, agents=scene.agents | {student.name: student})
        batch_size = math.ceil(BATCH_SIZE / scene.game.group_size) * scene.game.group_size
        accuracies = []
        for _ in range(self.config.steps):
            rounds = scene.play(scene.game.sample("train", batch_size), "train")
            (optimizer.loss(rounds) + rounds.loss).backward(inputs=list(student.parameters()))
            optimizer.step()
            accuracies.append(float(rounds.score.mean()))
        return {"ease_of_teaching": fmean(accuracies)}
