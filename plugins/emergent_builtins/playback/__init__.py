"""Playback of a run's messages, in a notebook or as WAV files."""

import base64
import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile
import torch

from emergent import ConfigError, Pipeline, Run, atomic, kept_environment


def truncate_channel(channel: Pipeline, kind: str) -> Pipeline | None:
    """Return ``channel`` up to and including its last stage that outputs ``kind``, or None if no stage does."""
    names = list(channel.stages)
    indices = [index for index, stage in enumerate(channel.stages.values()) if stage.output.kind == kind]
    return channel.without(names[indices[-1] + 1 :]) if indices else None


@dataclass(frozen=True)
class AudioClip:
    """A mono waveform, which a notebook displays as an audio player.

    Attributes:
        samples: Floats, shape (samples,). Full scale is ±1.
        rate: The sample rate, in Hz.
    """

    samples: np.ndarray
    rate: int

    def encode(self) -> bytes:
        """Return the content of a WAV file. A waveform that would clip is scaled down to full scale."""
        buffer = io.BytesIO()
        soundfile.write(buffer, self.samples / max(1, np.abs(self.samples).max()), self.rate, format="WAV")
        return buffer.getvalue()

    def save(self, path: str | Path) -> None:
        """Write a WAV file to ``path``, atomically."""
        with atomic(Path(path), "wb") as file:
            file.write(self.encode())

    def _repr_html_(self) -> str:
        return f'<audio controls src="data:audio/wav;base64,{base64.b64encode(self.encode()).decode()}"></audio>'


@kept_environment()
def play(run: Run, word: str, condition: str = "clean", seed: int = 0) -> AudioClip:
    """Return the audio of a message after the last waveform stage of a condition's channel.

    Args:
        run: A finished run.
        word: The message's symbols, separated by spaces, such as ``"a e i o u"``.
        condition: The name of an evaluation condition.
        seed: Seeds the channel, which samples the noise and the position in the room.

    Raises:
        ConfigError: No stage of the condition's channel outputs a waveform.
    """
    scene = run.scene(condition)
    if not (channel := truncate_channel(scene.channel, "waveform")):
        raise ConfigError(f"condition '{condition}' produces no waveform. Choose a condition with a voice.")
    channel.seed(seed)
    with torch.random.fork_rng(devices=[]):  # A third-party stage may use torch's global generator.
        torch.default_generator.manual_seed(seed)
        waveforms = replace(scene, channels={"speaker": channel}).send([word]).data
    return AudioClip(waveforms[0].cpu().numpy(), int(channel.output.rate))
