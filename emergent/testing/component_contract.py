"""The checks of a plugin that takes part in a round, such as a game, a speaker or a channel stage."""

import io
from contextlib import suppress

import torch
from torch import Tensor

from emergent.base.spec import Spec
from emergent.builders.plan import Stage
from emergent.interfaces.channel import Channel
from emergent.interfaces.listener import Listener
from emergent.interfaces.records.rounds import Rounds
from emergent.interfaces.records.signal import Signal
from emergent.interfaces.speaker import Speaker
from emergent.runtime.torch_state import seed_global_generators
from emergent.testing.failures import ContractError, convert_errors, require, verify_config_round_trip
from emergent.testing.host import BATCH_SIZE, CHANNEL_STAGE_NAME, HostExperiment
from emergent.training.step import play_batch, train_step

DECODE_HINT = "decode() must return (batch, max_length, options)"
BATCH_DEPENDENCE_MESSAGE = "a round depends on the other rounds of its batch; do not reduce over the batch dimension"


class ComponentContract:
    """The checks of the component that is or contains the plugin of ``host``. Each raises `ContractError`."""

    def __init__(self, host: HostExperiment) -> None:
        self.host = host
        self.stage = host.build_stage()
        self.component = host.find_component(self.stage)
        self.scene = self.stage.scene
        self.speaker_agent = self.scene.agents[next(iter(self.scene.channels))]

    def run_checks(self) -> list[str]:
        """Run all checks, and return their names."""
        verify_config_round_trip(self.component)
        checks = {
            "shapes": self.check_shapes,
            "seed": self.check_determinism,
            "batch": self.check_batch_independence,
            "gradients": self.check_gradients,
            "checkpoint": self.check_resumption,
        }
        for name, run_check in checks.items():
            with convert_errors(name):
                run_check()
        return ["config", *checks]

    def check_shapes(self) -> None:
        """Check that meanings, signals, scores and losses have their declared shapes and ranges."""
        component = self.component
        self._check_meanings()
        if isinstance(component, Channel):
            output = component(self._make_input())
            hint = "set self.output in build(), and return lengths of at most self.output.length"
            _check_signal(output, component.output, BATCH_SIZE, hint, require_one_hot=not component.learns_in_play())
        if isinstance(component, Listener):
            shape = tuple(component.hear(self._make_input()).shape)
            expected_shape = (BATCH_SIZE, component.config.hidden)
            message = f"hear() returned shape {shape}; return (batch, config.hidden), here {expected_shape}"
            require(shape == expected_shape, "shapes", message)
        if isinstance(component, Speaker) and component.learns:
            self._check_decoding(component)
        rounds = self._play_rounds(self.stage)
        for turn in rounds.list_all_turns():
            row_count = len(rounds.score) * self.scene.game.roles[self.scene.agents[turn.speaker].role].count
            _check_signal(turn.message, self.scene.channels[turn.speaker].input, row_count, DECODE_HINT)
        require(((rounds.score >= 0) & (rounds.score <= 1)).all(), "shapes", "play() must return a score in [0, 1]")
        for optimizer in self.scene.optimizers.values():
            loss = optimizer.loss(rounds)
            require(loss.dim() == 0 and loss.isfinite(), "shapes", "a loss must be a finite scalar; take its mean")

    def check_determinism(self) -> None:
        """Check that two builds with the same seed play identical rounds."""
        # Layers such as dropout may use torch's global generator, which the training loop seeds for them.
        may_use_global_generator = self.component.interface in ("speaker", "listener", "encoder", "head")
        first, second = (
            _list_outputs(self._play_rounds(self.host.build_stage(), global_seed))
            for global_seed in (0, 0 if may_use_global_generator else 1)
        )
        message = (
            "two runs with the same seed differ; draw random numbers only from self.rand, self.randint or self.rng"
        )
        require(all(map(torch.equal, first, second)), "seed", message)

    @torch.no_grad()
    def check_batch_independence(self) -> None:
        """Check that in evaluation mode a round depends neither on the rest of its batch nor on padding."""
        component = self.component.eval()
        if isinstance(component, Channel | Listener):
            signal = self._make_input()
            output = self._apply_component(signal)
            # Keep the first row, and replace the others by copies of the last one, amplified unless they are symbols.
            gains = 1 if component.input.kind == "symbols" else torch.linspace(1, 9, BATCH_SIZE)
            changed = _select_rows(signal, [0, *[BATCH_SIZE - 1] * (BATCH_SIZE - 1)])
            changed = changed.with_data((changed.data.movedim(0, -1) * gains).movedim(-1, 0))
            require(_is_close(output[0], self._apply_component(changed)[0]), "batch", BATCH_DEPENDENCE_MESSAGE)
            if isinstance(component, Listener):
                unbatched_output = self._apply_component(_select_rows(signal, slice(1)))
                require(_is_close(output[:1], unbatched_output), "batch", BATCH_DEPENDENCE_MESSAGE)
                self._check_padding_independence(signal)
        if isinstance(component, Speaker):
            meanings = self._play_rounds(self.stage).list_all_turns()[0].meanings
            messages = self.speaker_agent.say(meanings).symbols()
            is_deterministic = messages == self.speaker_agent.say(meanings).symbols()
            require(is_deterministic, "batch", "the speaker samples in evaluation mode; leave sampling to choose()")
            unbatched_messages = [self.speaker_agent.say(meaning[None]).symbols()[0] for meaning in meanings]
            require(messages == unbatched_messages, "batch", BATCH_DEPENDENCE_MESSAGE)

    def check_gradients(self) -> None:
        """Check that gradients reach the component's input, and every agent that is not frozen."""
        component = self.component.train()
        if isinstance(component, Channel | Listener) and component.gradients:
            signal = self._make_input()
            data = signal.data.detach().requires_grad_()
            output = self._apply_component(signal.with_data(data))
            gradient = None
            if output.requires_grad:
                (gradient,) = torch.autograd.grad(output, data, torch.rand_like(output), allow_unused=True)
            require(
                gradient is not None and gradient.any() and gradient.isfinite().all(),
                "gradients",
                "no finite, nonzero gradient reaches the input; avoid detach() and argmax, or set gradients = False",
            )
        loss = play_batch(self.scene, self.stage.settings.batch_size, "float32", 1, 0.0).loss
        if loss.requires_grad:
            loss.backward()
        for agent in self.scene.agents.values():
            if not agent.frozen:
                require(
                    any(parameter.grad is not None and parameter.grad.any() for parameter in agent.parameters()),
                    "gradients",
                    f"no parameter of agent '{agent.name}' received a gradient; do not detach its logits",
                )

    def check_resumption(self) -> None:
        """Check that a run that is restored from ``state_dict`` continues identically, and that bfloat16 works."""
        original, restored = self.host.build_stage(), self.host.build_stage()
        _train_steps(original, range(3))
        state_dicts = {}
        with suppress(Exception):
            buffer = io.BytesIO()
            torch.save(
                {name: component.state_dict() for name, component in original.scene.components().items()}, buffer
            )
            state_dicts = torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
        require(
            state_dicts,
            "checkpoint",
            "state_dict() fails to load with weights_only=True; save only tensors, numbers, strings, lists and dicts",
        )
        for name, component in restored.scene.components().items():
            component.load_state_dict(state_dicts[name])
        require(
            all(map(torch.equal, _train_steps(original, range(3, 7)), _train_steps(restored, range(3, 7)))),
            "checkpoint",
            "a resumed run differs from an uninterrupted one; keep all mutable state in parameters or nn.Buffers",
        )
        with convert_errors("bfloat16"):
            train_step(original, 7, 0, "bfloat16")

    def _check_meanings(self) -> None:
        game = self.scene.game
        meanings = game.sample("train", BATCH_SIZE)
        value_counts = torch.tensor([len(values) for values in game.attributes.values()])
        has_valid_type = meanings.shape == (BATCH_SIZE, len(value_counts)) and meanings.dtype == torch.long
        require(
            has_valid_type and ((meanings >= 0) & (meanings < value_counts)).all(),
            "shapes",
            "a meaning must be a row of torch.long indices into the lists of self.attributes",
        )

    def _check_decoding(self, speaker: Speaker) -> None:
        """Check the arguments that ``speaker`` passes to ``choose``, and the message that it returns."""
        call_validity = []

        def record_choice(scores: Tensor, state: Tensor, **scale: Tensor) -> Tensor:
            has_valid_size = bool(scale) or scores.shape[-1] == speaker.options
            call_validity.append(has_valid_size and state.shape == (*scores.shape[:-1], speaker.config.hidden))
            return self.scene.optimizers[self.speaker_agent.name].choose(scores.float(), state, **scale)

        observations = (
            self._play_rounds(self.stage).list_all_turns()[0].meanings
        )  # A game may show the speaker other data.
        message = self.speaker_agent.say(observations, record_choice)
        require(
            call_validity and all(call_validity),
            "shapes",
            "call choose(scores, state) for every symbol, with self.options scores and a state of size config.hidden",
        )
        _check_signal(message, speaker.output, len(observations), DECODE_HINT)

    def _check_padding_independence(self, signal: Signal) -> None:
        """Check that a listener gives the same output for the first step of ``signal`` with and without padding."""
        unpadded = Signal(signal.data[:1, :1], torch.ones(1, dtype=torch.long))
        padded = unpadded.with_data(torch.cat([unpadded.data, torch.zeros_like(signal.data[:1])], 1))
        try:
            unpadded_output, padded_output = self._apply_component(unpadded), self._apply_component(padded)
        except RuntimeError as error:
            raise ContractError(
                f"batch: hear() raised {error!r:.200} for a signal whose time axis is not self.input.length "
                f"({self.component.input.length}); a condition may change that length, so pad or crop signal.data"
            ) from error
        message = "padding changes the output of hear(); read only the steps in signal.mask"
        require(_is_close(unpadded_output, padded_output), "batch", message)

    def _play_rounds(self, stage: Stage, global_seed: int = 0) -> Rounds:
        stage.scene.seed(0)
        seed_global_generators(global_seed, stage.scene.game.device)
        return stage.scene.play(stage.scene.game.sample("train", stage.settings.batch_size), "train")

    def _make_input(self) -> Signal:
        """Return what the channel stage or the listener receives for a batch of random messages of all lengths."""
        channel = self.scene.channel
        spec = channel.input
        if spec.kind == "symbols":
            generator = torch.Generator().manual_seed(0)
            rows = torch.randint(spec.size, (BATCH_SIZE, spec.length), generator=generator).tolist()
            if not spec.fixed_length:
                rows = [row[: 1 + index % spec.length] for index, row in enumerate(rows)]
            messages = Signal.from_symbols(rows, spec.size, spec.length)
        else:
            messages = Signal(torch.rand(BATCH_SIZE, spec.length, spec.size), torch.full((BATCH_SIZE,), spec.length))
        upstream = channel.before(CHANNEL_STAGE_NAME) if isinstance(self.component, Channel) else channel
        return upstream(messages)

    def _apply_component(self, signal: Signal) -> Tensor:
        """Return the output of the channel stage or the listener, with the same random numbers in every call."""
        self.scene.seed(0)
        return self.component.hear(signal) if isinstance(self.component, Listener) else self.component(signal).data


def _check_signal(signal: object, spec: Spec, batch_size: int, shape_hint: str, require_one_hot: bool = True) -> None:
    """Raise `ContractError` unless ``signal`` is a finite `Signal` that matches ``spec``."""
    message = f"expected a Signal, got {type(signal).__name__}; return signal.with_data(...)"
    require(isinstance(signal, Signal), "shapes", message)
    assert isinstance(signal, Signal)
    shape = tuple(signal.data.shape)
    declared_shape = (batch_size, spec.length, spec.size) if spec.size else (batch_size, spec.length)
    require(
        shape == declared_shape and signal.lengths.shape == (batch_size,) and signal.lengths.max() <= spec.length,
        "shapes",
        f"the output has shape {shape}, and the declared shape is {declared_shape}; {shape_hint}",
    )
    require(signal.data.isfinite().all(), "shapes", "the output has NaN or infinity; guard divisions and logarithms")
    if spec.kind == "symbols" and require_one_hot:
        mask = signal.mask.float()
        is_one_hot = _is_close(signal.data.sum(-1), mask) and _is_close(signal.data.amax(-1), mask)
        require(is_one_hot, "shapes", "symbols must be one-hot up to a message's length, and zero after it")


def _train_steps(stage: Stage, steps: range) -> list[Tensor]:
    """Train ``stage`` for ``steps``, and return the outputs of every step followed by the final parameters."""
    stage.scene.set_mode(training=True)
    outputs = [output for step in steps for output in _list_outputs(train_step(stage, step, 0, "float32").rounds)]
    return outputs + [parameter for agent in stage.scene.agents.values() for parameter in agent.parameters()]


def _list_outputs(rounds: Rounds) -> list[Tensor]:
    """Return the meanings, the scores, the received signals, and the logits of actions and answers."""
    return [
        rounds.meanings,
        rounds.score,
        *(turn.heard.data for turn in rounds.list_all_turns()),
        *(episode.decisions.scores for episode in rounds.episodes),
        *(answer.scores for answer in rounds.answers),
    ]


def _select_rows(signal: Signal, rows: list[int] | slice) -> Signal:
    annotations = {key: value[rows] for key, value in signal.notes.items() if isinstance(value, Tensor)}
    return Signal(signal.data[rows], signal.lengths[rows], annotations)


def _is_close(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, atol=1e-4, rtol=1e-3)
