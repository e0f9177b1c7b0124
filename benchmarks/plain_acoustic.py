"""The reference implementation of the acoustic benchmark: the same agents in plain float32 torch, with torchaudio.

It is optimized as far as is fair: speech and noise are in memory, impulse responses are truncated to the window,
torchaudio calls are batched, and Adam is fused.
"""

import io
import itertools
import subprocess
from collections.abc import Callable
from typing import Any

import numpy as np
import soundfile
import torch
import torchaudio
from torch import Tensor, nn

from emergent import Scene, Signal


class Agents(nn.Module):
    """A GRU speaker and a convolutional GRU listener, with the layer sizes of ``scene``."""

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        speaker, listener = scene.agents["speaker"].speaker, scene.agents["listener"].listener
        assert speaker and listener
        hidden, embedding = speaker.config.hidden, speaker.settings["embedding"]
        self.encoder, self.output = nn.Linear(20, hidden), nn.Linear(hidden, 5)
        self.embeddings, self.cell = nn.Embedding(6, embedding), nn.GRUCell(embedding, hidden)
        layers: list[nn.Module] = []
        filters, bands = listener.settings["filters"], listener.input.size
        for in_channels, out_channels in zip([1, *filters], filters):
            layers += [
                nn.Conv2d(in_channels, out_channels, (3, 5), (1, 2), (1, 2), bias=False),
                nn.BatchNorm2d(out_channels),
                nn.ReLU(),
            ]
            bands = (bands + 1) // 2
        self.convolutions = nn.Sequential(*layers)
        self.gru = nn.GRU(bands * filters[-1], listener.config.hidden)
        self.head = nn.Linear(listener.config.hidden, 20)

    def compute_loss(self, meanings: Tensor, channel: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the listener's cross-entropy plus the speaker's REINFORCE loss.

        Args:
            meanings: Value indices of shape (batch, 4).
            channel: Maps symbols of shape (batch, 5) to log-mel features of shape (batch, frames, bands).
        """
        state = self.encoder(nn.functional.one_hot(meanings, 5).flatten(1).float())
        symbols, log_probabilities, entropies = [torch.full_like(meanings[:, 0], 5)], [], []
        for _ in range(5):
            state = self.cell(self.embeddings(symbols[-1]), state)
            policy = torch.distributions.Categorical(logits=self.output(state), validate_args=False)
            symbols.append(policy.sample())
            log_probabilities.append(policy.log_prob(symbols[-1]))
            entropies.append(policy.entropy())
        feature_maps = self.convolutions(channel(torch.stack(symbols[1:], 1))[:, None])
        logits = self.head(self.gru(feature_maps.permute(2, 0, 1, 3).flatten(2))[1][0]).view(-1, 4, 5)
        reward = (logits.argmax(-1) == meanings).float().mean(1)
        advantage = reward - reward.mean()
        speaker_objective = advantage * torch.stack(log_probabilities).sum(0) + 0.1 * torch.stack(entropies).mean(0)
        return nn.functional.cross_entropy(logits.flatten(0, 1), meanings.flatten()) - speaker_objective.mean()


def _synthesize_message(message: list[int]) -> Tensor:
    text = "[[" + "|".join("'" + "aeiou"[symbol] for symbol in message) + "]]"
    wav = subprocess.run(["espeak-ng", "-v", "eo", "-z", "--stdout", text], capture_output=True, check=True)
    return torch.from_numpy(soundfile.read(io.BytesIO(wav.stdout), dtype="float32")[0])


def build_train_step(scene: Scene, batch_size: int, uses_subprocess: bool) -> Callable[[int], None]:
    """Return a function that takes one training step.

    Args:
        scene: The scene of emergent, from which the sizes and the data are copied.
        batch_size: The number of rounds per step.
        uses_subprocess: Whether to start one eSpeak process per utterance, as the PyPI wrapper does, without a cache.
    """
    stages: dict[str, Any] = scene.channels["speaker"].stages
    voice, noise, room = (stages[name] for name in ("voice", "noise", "room"))
    window, device = voice.output.length, voice.setup.device
    if not uses_subprocess:
        speech = voice(Signal.from_symbols(list(itertools.product(range(5), repeat=5)), 5).to(device))
    noise_samples = np.empty((len(noise.clips), 3 * 16_000), np.float16)
    for clip, row in zip(noise.clips, noise_samples):
        noise.corpus.read(clip, 0.0, row)
    noise_windows = (
        (torch.from_numpy(noise_samples).float() + 1e-5 * torch.randn(noise_samples.shape))
        .to(device)
        .unfold(1, window, 1)
    )
    padded_responses = [np.pad(response.samples, (0, window))[:window] for response in room.responses]
    impulse_responses = torch.from_numpy(np.stack(padded_responses)).to(device)
    resample = torchaudio.transforms.Resample(22_050, 16_000)
    mel = torchaudio.transforms.MelSpectrogram(16_000, 512, hop_length=320, f_max=4000, n_mels=40, center=False).to(
        device
    )

    def apply_channel(messages: Tensor) -> Tensor:
        if uses_subprocess:
            utterances = [_synthesize_message(message) for message in messages.tolist()]
            waveforms = resample(nn.utils.rnn.pad_sequence(utterances, batch_first=True))
            waveforms = nn.functional.pad(waveforms, (0, window - waveforms.shape[1])).to(device)
            lengths = torch.tensor([len(waveform) * 16_000 // 22_050 for waveform in utterances], device=device)
        else:
            indices = (messages * 5 ** torch.arange(4, -1, -1, device=device)).sum(1)
            waveforms, lengths = speech.data[indices], speech.notes["spoken"][indices]
        clips, starts = (torch.randint(size, (batch_size,), device=device) for size in noise_windows.shape[:2])
        waveforms = torchaudio.functional.add_noise(
            waveforms, noise_windows[clips, starts], waveforms.new_full((batch_size,), 10.0), lengths
        )
        waveforms = torchaudio.functional.fftconvolve(
            waveforms, impulse_responses[torch.randint(len(impulse_responses), (batch_size,), device=device)]
        )
        power = mel(waveforms[:, :window]).transpose(1, 2)
        return (power / power.mean((1, 2), keepdim=True) + 0.1).log()

    agents = Agents(scene).to(device)
    optimizer = torch.optim.Adam(agents.parameters(), fused=True)

    def train_step(_: int) -> None:
        optimizer.zero_grad()
        agents.compute_loss(scene.game.sample("train", batch_size), apply_channel).backward()
        optimizer.step()

    return train_step
