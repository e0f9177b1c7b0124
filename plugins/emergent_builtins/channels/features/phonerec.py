"""PhoneRec (Eloff et al., section 3.2): a frozen phone recogniser that converts frames back to symbols."""

from typing import IO

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from emergent import (
    Adam,
    Channel,
    Config,
    IncompatibleComponentsError,
    Pipeline,
    Signal,
    UnknownNameError,
    cached,
    suggest,
)
from emergent_builtins.channels.symbolic.strings import compact_symbols, sample_strings
from emergent_builtins.networks.acoustic_model import AcousticModel, build_frontend

BATCH_SIZE = 32


class PhoneRecConfig(Config):
    """Settings of the `phonerec` stage."""

    skip: list[str] = Field(["noise", "room"])
    """Stages that are skipped while the recogniser trains. [] trains it on the noisy channel, unlike the paper."""
    steps: int = Field(1000, ge=1)
    """Number of training steps, each on 32 random phone strings."""
    hidden: int = Field(96, ge=1, le=16_384)
    """Size of the GRU's hidden state."""
    filters: list[PositiveInt] = Field([8, 16], min_length=1)
    """Output channels of each convolution."""
    seed: int = Field(0, ge=0)
    """The recogniser's seed. It is independent of the run's seed, so all runs of an experiment share one recogniser."""


class PhoneRec(Channel):
    """On first use, it is trained with CTC (Graves et al., 2006) on random phone strings from the preceding stages.

    Its parameters are cached, and saved with the run.
    """

    config: PhoneRecConfig
    packable = True
    shareable = True
    takes = "frames"
    gradients = False
    low_precision = True

    def build(self) -> None:
        """Create the untrained model. The output may be twice as long as the message."""
        assert self.setup.message, "PhoneRec requires Setup.message"
        self.message = self.setup.message
        torch.default_generator.manual_seed(self.config.seed)
        self.model = AcousticModel(build_frontend(self, self.config.filters), self.config.hidden)
        self.scores = nn.Linear(self.config.hidden, self.message.size + 1)  # The last class is CTC's blank.
        self.output = self.message.model_copy(update={"length": 2 * self.message.length, "fixed_length": False})
        self.requires_grad_(False)

    def prepare(self, upstream: Pipeline) -> None:
        """Load the parameters from the cache, after training on the output of ``upstream`` if they are not there.

        Raises:
            UnknownNameError: ``skip`` names a stage that is not in ``upstream``.
            IncompatibleComponentsError: A stage that is not skipped is trained together with the agents.
        """
        known = {*upstream.stages, *PhoneRecConfig().skip}
        if unknown := [name for name in self.config.skip if name not in known]:
            hint = suggest(unknown[0], upstream.stages)
            raise UnknownNameError(
                f"the recogniser's skip lists '{unknown[0]}', which is not an earlier stage; {hint}", "skip"
            )
        channel = upstream.without(self.config.skip)
        if trainable := [name for name, stage in channel.stages.items() if stage.learns_in_play()]:
            raise IncompatibleComponentsError(
                f"the recogniser would be fitted to stage '{trainable[0]}' before it is trained. Add it to skip.",
                "skip",
            )
        upstream_states = [stage.state_dict() for stage in channel.stages.values()]
        key = (self, self.message, channel.stages, upstream_states, torch.__version__, self.setup.device)
        path = cached("phonerec", key, lambda file: self._train_and_save(channel, file))
        self.load_state_dict(torch.load(path, weights_only=True))

    def _train_and_save(self, channel: Pipeline, file: IO[bytes]) -> None:
        config, thread_count = self.config, torch.get_num_threads()
        self.requires_grad_(True).train()
        adam = Adam(list(self.parameters()))
        self.start_stream(2 * config.seed + 1, "strings")
        channel.seed("phonerec", config.seed)
        torch.set_num_threads(1)  # The cached parameters must not depend on the thread count of the first run.
        try:
            for step in range(config.steps):
                targets = sample_strings(self, self.message, BATCH_SIZE, min_length=1)
                # The CTC loss is computed on the CPU, because its CUDA implementation is not deterministic.
                log_probabilities = self._compute_logits(channel(targets).data).log_softmax(-1).cpu()
                targets = targets.to("cpu")
                frame_counts = torch.full_like(targets.lengths, len(log_probabilities))
                loss = nn.functional.ctc_loss(
                    log_probabilities,
                    targets.data.argmax(-1),
                    frame_counts,
                    targets.lengths,
                    blank=self.message.size,
                    zero_infinity=True,
                )
                loss.backward()
                adam.step(6e-3 * min(1, 2 * (1 - step / config.steps)), clip_norm=1.0)
        finally:
            torch.set_num_threads(thread_count)
            self.requires_grad_(False)
        torch.save(self.state_dict(), file)

    def _compute_logits(self, frames: Tensor) -> Tensor:
        return self.scores(self.model(frames))

    def forward(self, signal: Signal) -> Signal:
        """Decode frames (batch, time, bands) to one-hot symbols, by greedy CTC decoding."""
        self.eval()
        best_path = self._compute_logits(signal.data).argmax(-1).t()
        is_new = best_path != nn.functional.pad(best_path, (1, 0), value=-1)[:, :-1]
        phones = (best_path[..., None] == torch.arange(self.message.size, device=self.device)).float()
        keep = is_new & (best_path != self.message.size) & signal.mask
        return Signal(*compact_symbols(phones, keep, self.output.length), signal.notes)
