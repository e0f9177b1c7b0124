"""Which parameters are trained, by which optimizer, and at which learning rate."""

import pytest
import torch
from tiny import GRAPHS, SPOKEN, SYMBOLS, InterruptAt, assert_same_run, build_plan, load_weights
from torch import nn

import emergent
from emergent import ConfigError, PluginError, Run
from emergent.interfaces.optimizer import LearningMode
from emergent.training.step import play_batch, train_step

EASY = SYMBOLS | {
    "steps": 300,
    "batch_size": 64,
    "validate_every": 999,
    "checkpoint_every": 999,
    "game": {"attributes": 2, "values": 2},
    "speaker": {"type": "linear", "hidden": 16, "vocabulary": 4, "max_length": 2},
    "listener": {"type": "linear", "hidden": 16},
    "optimizer": {"type": "reinforce", "learning_rate": 0.02, "information_bonus": 0.5},
    "agents": {"listener": {"optimizer": {"learning_rate": 0.02}}},
}
ALGORITHMS = [
    name for name, member in vars(torch.optim).items() if torch.optim.Optimizer in getattr(member, "__mro__", ())[1:]
]


class SamplingOptimizer(emergent.Optimizer):
    def choose(self, scores, state):
        return emergent.one_hot((scores + self.gumbel(scores)).argmax(-1), scores)


class SamplingOptimizerWithGuess(SamplingOptimizer):
    def guess(self, scores):
        return scores.argmin(-1)


class SamplingOptimizerWithAnswerLoss(SamplingOptimizer):
    def answering_loss(self, answer, rounds):
        return answer.losses.sum()


@pytest.mark.parametrize(
    ("agent", "optimizer_type", "expected"),
    [
        ("listener", "cross_entropy", LearningMode.SUPERVISED),
        ("listener", SamplingOptimizer, LearningMode.ANSWER_POLICY),
        ("listener", SamplingOptimizerWithGuess, LearningMode.POLICY),
        ("listener", SamplingOptimizerWithAnswerLoss, LearningMode.POLICY),
        ("speaker", SamplingOptimizer, LearningMode.POLICY),
    ],
)
def test_learning_mode_depends_on_agent_and_overridden_methods(agent, optimizer_type, expected):
    scene = build_plan(SYMBOLS, {f"agents.{agent}.optimizer.type": optimizer_type}).stages[0].scene
    assert scene.optimizers[agent].learning_mode is expected


@pytest.mark.parametrize("optimizer", ["reinforce", "dqn", "gumbel"])
def test_listener_learns_with_its_configured_optimizer(optimizer):
    run = emergent.run(EASY, {"agents.listener.optimizer": {"type": optimizer, "learning_rate": 0.01}})
    supervised = emergent.run(EASY, {"agents.listener.optimizer.learning_rate": 0.01, "steps": 1}, out="supervised")
    assert run.value("symbols") == 1
    assert run.log.query("metric == 'loss_listener'").value.iloc[0] < 0.2 < supervised.log.value.iloc[2]


@pytest.mark.parametrize(
    "optimizer", [{"type": "reinforce"}, {"type": "dqn"}, {"type": "gumbel"}, {"type": "gumbel", "relaxed": True}]
)
def test_scheduled_length_cost_shortens_messages(optimizer):
    experiment = EASY | {"optimizer": optimizer | {"learning_rate": 0.02}, "steps": 150}
    baseline, penalized = (emergent.run(experiment, {"optimizer.length_cost": [0, *[cost] * 20]}) for cost in (0, 3))
    assert penalized.value("symbols", "all", "max_length") == 0 < baseline.value("symbols", "all", "mean_length")


def test_relaxed_gumbel_sends_soft_symbols_in_training_and_one_hots_in_evaluation():
    experiment = EASY | {"optimizer": {"type": "gumbel", "relaxed": True, "learning_rate": 0.02}}
    stage = build_plan(experiment, ["speaker.fixed_length=true"]).stages[0]
    message = train_step(stage, 0, 0, "float32").rounds.turns[0].message
    torch.testing.assert_close(message.data.sum(-1), torch.ones(64, 2))
    assert message.data.amax(-1).mean() < 0.9
    assert emergent.run(experiment, ["listener.type=symbols"]).value("symbols") == 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.slow
def test_torch_optim_algorithm_trains_and_resumes(algorithm):
    overrides = {"agents.listener.optimizer": {"algorithm": algorithm, "learning_rates": {"head": 0.01}}}
    with pytest.raises(KeyboardInterrupt):
        emergent.run(SYMBOLS, overrides, out="interrupted", hooks=[InterruptAt("train", 9)])
    run = emergent.run(SYMBOLS, overrides, out="uninterrupted")
    assert_same_run(run, emergent.run(SYMBOLS, overrides, out="interrupted"))
    untrained = build_plan(SYMBOLS).stages[0].scene.agents["listener"].listener
    assert not torch.equal(run.agent("listener").listener.head.linear.weight, untrained.head.linear.weight)


def test_learning_rates_apply_to_the_most_specific_submodule():
    rates = {
        "learning_rate": 0.5,
        "learning_rates": {"encoder": 2.0, "speaker": {"encoder": {"linear": {"bias": 0.0}}}},
    }
    stage = build_plan(SYMBOLS, {"optimizer": {"algorithm": "sgd", "options": {"momentum": 0.5}, **rates}}).stages[0]
    speaker = stage.scene.agents["speaker"].speaker
    play_batch(stage.scene, 16, "float32", 1, 0.0).loss.backward()
    parameters = {0.5: speaker.scores.weight, 2.0: speaker.encoder.linear.weight, 0.0: speaker.encoder.linear.bias}
    expected = [parameter.detach() - rate * parameter.grad for rate, parameter in parameters.items()]
    stage.scene.optimizers["speaker"].step()
    torch.testing.assert_close([parameter.detach() for parameter in parameters.values()], expected)


def test_shared_encoder_is_updated_by_one_optimizer():
    run = emergent.run(GRAPHS, ["agents.listener.share_encoder=speaker", "evaluation.splits=[train]"])
    weights = load_weights(run)
    initial_weight = build_plan(GRAPHS).stages[0].scene.agents["speaker"].speaker.encoder.output.weight
    speaker_weight, listener_weight = (weights[name, name, "encoder.output.weight"] for name in ("speaker", "listener"))
    assert torch.equal(speaker_weight, listener_weight)
    # This bound is 12 steps of the speaker's optimizer alone, whose learning rate is 0.001.
    assert 0 < (speaker_weight - initial_weight).abs().max() < 12 * 0.0012


def test_share_encoder_rejects_different_encoder_settings():
    with pytest.raises(ConfigError) as raised:
        emergent.check(GRAPHS, ["agents.listener.share_encoder=speaker", "listener.encoder.pooling=sum"])
    assert raised.value.full_key == "agents.listener.share_encoder"


class TrainableGain(emergent.Channel):
    """The gain starts at 0, so no information passes until it is trained."""

    def build(self):
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, signal):
        return signal.with_data(signal.data * self.gain)


GAIN_CHANNEL = {"order": ["gain"], "gain": {"type": TrainableGain}}


def test_trained_channel_stage_is_evaluated_loaded_and_resumed():
    channel = GAIN_CHANNEL | {"learning_rate": 0.02}
    overrides = {"channel": channel, "checkpoint_every": 100}
    run = emergent.run(EASY, overrides, out="trained")
    assert run.log.query("metric == 'train_accuracy'").value.iloc[-1] == run.value("channel") == 1
    assert Run("trained", {"channel.gain.type": TrainableGain}).evaluate().value("channel") == 1
    agents = {name: {"load": "trained"} for name in ("speaker", "listener")}
    experiment = {"game": EASY["game"], "evaluation": EASY["evaluation"], "channel": channel, "agents": agents}
    assert emergent.run(experiment | {"steps": 0}, out="loaded").value("channel") == 1
    with pytest.raises(KeyboardInterrupt):
        emergent.run(EASY, overrides, out="interrupted", hooks=[InterruptAt("train", 250)])
    assert_same_run(run, emergent.run(EASY, overrides, out="interrupted"))


def test_trainable_channel_stage_without_gradient_is_rejected():
    with pytest.raises(PluginError, match=r"channel\.gain"):
        emergent.check(SPOKEN, {"channel": GAIN_CHANNEL | {"order": ["gain", "voice", "features"]}})


def test_evaluate_rejects_untrained_channel_stage():
    run = emergent.run(SYMBOLS)
    with pytest.raises(ConfigError, match="gain"):
        run.evaluate({"channel": GAIN_CHANNEL})


def test_population_updates_and_logs_only_agents_that_played():
    stage = build_plan(SYMBOLS, {"population.sizes.listener": 4, "agents.listener.optimizer.weight_decay": 1}).stages[0]
    listeners = {name: agent.listener for name, agent in stage.scene.agents.items() if agent.listener}
    initial_embeddings = {name: listener.embeddings.clone() for name, listener in listeners.items()}
    played_name = train_step(stage, 0, 0, "float32").rounds.turns[0].listener
    updated_names = [
        name for name, initial in initial_embeddings.items() if not initial.equal(listeners[name].embeddings)
    ]
    assert updated_names == [played_name]
    log = emergent.run(SYMBOLS, {"population.sizes.listener": 4, "listener.gain": 0.3}).log
    assert log[log.metric.str.startswith("loss_listener")].value.between(1.2, 1.6).all()  # About log(4) each.
