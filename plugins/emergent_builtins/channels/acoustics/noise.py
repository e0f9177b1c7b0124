"""Additive background noise at an exact signal-to-noise ratio: the n in the acoustic paper's (w + n) * h."""

import re
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from emergent import Channel, Config, ConfigError, DataError, DataLeakError, PerRun, Signal, digest, fixed_shapes
from emergent_builtins.channels.acoustics.noise_table import SILENCE_THRESHOLD, NoiseTable
from emergent_builtins.datasets.audio.noise_splits import NoiseSplits, SplitSettings, split_noise
from emergent_builtins.datasets.audio.recordings import SAMPLE_DTYPE, load_generated_noise, load_recordings

Decibels = Annotated[float, Field(ge=-100, le=200)]
CANDIDATE_COUNT = 32
"""The number of noise segments that are sampled at once for each round. The first audible one is used."""
MAX_ATTEMPTS = 1000
NOMINAL_SPEECH_POWER = 0.01
"""An empty message gets the noise level of speech with this power, so that silence is not a noise-free signal."""


class NoiseConfig(Config):
    """Settings of the `noise` stage."""

    snr_db: Annotated[Decibels | tuple[Decibels, Decibels], PerRun] = 10.0
    """The signal-to-noise ratio in dB, or [low, high] to sample one uniformly for each utterance."""
    source: str = "noise"
    """The key in [data] that gives the directory of recordings."""
    train: list[str] = Field(default_factory=list)
    """Glob patterns, such as "indoor/*", for the training and validation files. By default, all but the test files."""
    test: list[str] = Field(default_factory=list)
    """Glob patterns for the test files. By default, a fifth of the recordings, or all that train does not match."""
    takes: str = r"(\d+-\d+)-[A-Z](-\d+)?\.\w+$"
    """A regular expression. Files whose names match it with the same first group are takes of one recording, and are
    kept in one split."""
    divide_by: Literal["content", "names"] = "content"
    """With "content", duplicates and slices of a recording are kept in one split. With "names", they count as separate
    recordings, and directory names such as test have no special meaning."""
    lossy_copies: bool = True
    """Also compare waveforms, to find low-bitrate copies. Steady tones may then match without being copies."""
    extensions: list[str] = Field(default_factory=list)
    """Read only files with these extensions, such as ["wav"]. By default, all audio files."""


class Noise(Channel):
    """The noise comes from the recordings in data.noise, or is generated. It covers the whole window.

    The ratio compares the powers of speech and noise during the utterance, before any reverberation.
    """

    config: NoiseConfig
    packable = True
    shareable = True
    takes = "waveform"

    def build(self) -> None:
        """Load the corpus, and select the clips of this stage's phase.

        Raises:
            ConfigError: ``source`` is not in ``[data]``, or a pattern is invalid.
            DataError: The corpus cannot be read or split.
            DataLeakError: All clips of this phase share audio with the training data.
        """
        config, directory = self.config, self.setup.data(self.config.source)
        if not directory and config.source != "noise":
            raise ConfigError(f"data.{config.source} is not set. Set it to a directory of recordings.", "source")
        corpus_key = ("noise", directory, *config.extensions)
        if directory:
            self.corpus = self.setup.shared(corpus_key, lambda: load_recordings(directory, config.extensions))
        else:
            self.corpus = self.setup.shared(corpus_key, load_generated_noise)
        if not directory or config.divide_by == "names":
            self.ignored["lossy_copies"] = 'it requires data.noise and divide_by = "content"'
        splits = self._split_corpus(corpus_key)
        self.clips = splits.clips_by_phase[self.setup.phase]
        if not self.clips:
            raise DataLeakError(
                f"data.{config.source} has no audio for the {self.setup.phase} split that is not training data. Add "
                'recordings that are not duplicates or loops, or set divide_by = "names" for a single steady noise.'
            )
        if not NoiseTable.fits(self.clips, self.input.length):
            self.cannot_pack = "its recordings are too long to store on the device"
        if self.setup.phase == "train":
            self.trains_on["noise"] = splits.trains_on
        if directory:
            self.provenance[config.source] = (
                f"{len(self.corpus.clips)} recorded clips (checksum {self.corpus.checksum})"
            )
            self.provenance[f"{config.source}, divided"] = self._describe_splits(splits)
        else:
            self.provenance[config.source] = "generated"
            self.ignored |= dict.fromkeys(
                ["extensions", "divide_by"], "the noise is generated unless data.noise is set"
            )

    def _split_corpus(self, corpus_key: object) -> NoiseSplits:
        config, clips = self.config, self.corpus.clips
        try:
            takes_pattern = re.compile(config.takes)
        except re.error as error:
            raise ConfigError(f"must be a regular expression, got '{config.takes}' ({error})", "takes") from None
        if config.takes != NoiseConfig.model_fields["takes"].default:
            if not takes_pattern.groups:
                self.ignored["takes"] = "it has no capture group to identify the recording"
            elif not any(takes_pattern.match(clip.name.rpartition("/")[2]) for clip in clips):
                self.ignored["takes"] = f"it matches the start of no file name, such as '{clips[0].name}'"
        settings = SplitSettings(
            train_patterns=config.train,
            test_patterns=config.test,
            takes_pattern=config.takes,
            by_content=config.divide_by == "content",
            lossy_copies=config.lossy_copies and "lossy_copies" not in self.ignored,
            trained_on=self.setup.trained_on.get("noise", []),
        )
        return self.setup.shared((corpus_key, digest(settings)), lambda: split_noise(self.corpus, settings))

    def _describe_splits(self, splits: NoiseSplits) -> str:
        """Return the clip counts and a checksum of the assignment. Runs store this text as provenance."""
        names = {phase: [clip.name for clip in clips] for phase, clips in splits.clips_by_phase.items()}
        counts = {phase: len(phase_names) for phase, phase_names in names.items()}
        counts["unused"] = len(self.corpus.clips) - len(set().union(*names.values()))
        counts["silent"] = len(self.corpus.silent_names)
        summary = ", ".join(f"{count} {label}" for label, count in counts.items() if count)
        return f"{summary} (checksum {digest(names)[:12]})"

    def forward(self, signal: Signal) -> Signal:
        """Add noise to waveforms (batch, samples). Add the note ``snr_db`` and, unless shapes are fixed, ``clip``."""
        waveforms, speech_lengths = signal.data, signal.notes.get("spoken", signal.lengths)
        spans = speech_lengths.where(speech_lengths > 0, waveforms.shape[1])
        clip_indices = self.randint(len(self.clips), CANDIDATE_COUNT, len(waveforms))
        offsets = self.rand(CANDIDATE_COUNT, len(waveforms))
        noise, noise_power, notes = self._select_noise(clip_indices, offsets, spans, waveforms)
        speech_power = _compute_power(waveforms, spans)
        snr_range = self.config.snr_db
        low, high = snr_range if isinstance(snr_range, tuple) else (snr_range, snr_range)
        snr_db = low + (high - low) * self.rand(len(waveforms))
        speech_power = torch.where(speech_power > 0, speech_power, NOMINAL_SPEECH_POWER)
        gain = (speech_power / noise_power / 10 ** (snr_db / 10)).sqrt()
        return signal.with_data(torch.addcmul(waveforms, noise, gain[:, None]), **notes, snr_db=snr_db)

    def _select_noise(
        self, clip_indices: Tensor, offsets: Tensor, spans: Tensor, waveforms: Tensor
    ) -> tuple[Tensor, Tensor, dict[str, list[str]]]:
        """Return each row's first audible candidate (batch, window), its power (batch,), and the signal's new notes."""
        window = waveforms.shape[1]
        if fixed_shapes() or (waveforms.is_cuda and not self.cannot_pack):
            key = (id(self.clips), window, self.device)
            table = self.setup.shared(key, lambda: NoiseTable(self.corpus, self.clips, window, self.device))
            segments = table.select_audible(clip_indices, offsets, spans)
            if fixed_shapes():
                return segments.samples, segments.powers, {}
            if segments.audible.all():
                names = [self.clips[index].name for index in segments.clips.tolist()]
                return segments.samples, segments.powers, {"clip": names}
        noise, powers, names = self._read_audible(clip_indices, offsets, spans, waveforms)
        return noise, powers, {"clip": names}

    def _read_audible(
        self, clip_indices: Tensor, offsets: Tensor, spans: Tensor, waveforms: Tensor
    ) -> tuple[Tensor, Tensor, list[str]]:
        """Read candidates from disk until each row's is audible in its span. Return them, their powers and names."""
        buffer = np.empty(waveforms.shape, SAMPLE_DTYPE)
        clips, pending_rows = [self.clips[0]] * len(spans), list(range(len(spans)))
        noise, powers = waveforms.new_empty(waveforms.shape), waveforms.new_empty(len(spans))
        for attempt in range(MAX_ATTEMPTS):
            candidate = attempt % CANDIDATE_COUNT
            if attempt and candidate == 0:
                clip_indices, offsets = self.randint(len(self.clips), *clip_indices.shape), self.rand(*offsets.shape)
            pending_indices = clip_indices[candidate, pending_rows].tolist()
            pending_offsets = offsets[candidate, pending_rows].tolist()
            for row, clip_index, offset in zip(pending_rows, pending_indices, pending_offsets):
                clips[row] = self.clips[clip_index]
                self.corpus.read(clips[row], offset, buffer[row])
            selection = pending_rows if len(pending_rows) < len(spans) else slice(None)  # A slice avoids copies.
            noise[selection] = segments = torch.from_numpy(buffer[selection]).to(waveforms)
            powers[selection] = segment_powers = _compute_power(segments, spans[selection])
            pending_rows = [
                row
                for row, power in zip(pending_rows, segment_powers.tolist())
                if power < SILENCE_THRESHOLD * clips[row].power
            ]
            if not pending_rows:
                return noise, powers, [clip.name for clip in clips]
        raise DataError(
            f"{MAX_ATTEMPTS} random segments of data.{self.config.source} were all silent. "
            "Use recordings with less silence."
        )


def _compute_power(waveforms: Tensor, spans: Tensor) -> Tensor:
    """Return each row's mean square over its first ``spans`` samples. Only samples beyond the shortest are masked."""
    min_span, max_span = (0, waveforms.shape[1]) if fixed_shapes() else map(int, spans.aminmax())
    mask = torch.arange(min_span, max_span, device=waveforms.device) < spans[:, None]
    ragged = waveforms[:, min_span:max_span] * mask
    return sum(torch.linalg.vector_norm(block, dim=1).square() for block in (waveforms[:, :min_span], ragged)) / spans
