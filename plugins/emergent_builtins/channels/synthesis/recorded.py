"""A concatenative voice: one talker says each message, as a recorded take of each of its symbols."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import nn

from emergent import Channel, Config, ConfigError, DataError, DataLeakError, Signal, Spec, digest
from emergent_builtins.datasets.audio import held_out
from emergent_builtins.datasets.audio.corpus_fingerprints import CorpusFingerprints
from emergent_builtins.datasets.audio.files import SAMPLE_RATE
from emergent_builtins.datasets.audio.recordings import Recordings, load_recordings
from emergent_builtins.datasets.audio.talkers import Take, TalkerSplits, find_takes, load_waveforms


class RecordedConfig(Config):
    """Settings of the `recorded` voice."""

    source: str = "voices"
    """The key in [data] that gives the directory of recordings."""
    layout: str = ""
    """Required: a pattern that locates the talker and the symbol in each path, such as "{talker}/*/{symbol}_*"."""
    train: list[str] = Field(default_factory=list)
    """The training talkers. By default, all but the test talkers."""
    test: list[str] = Field(default_factory=list)
    """The held-out talkers. By default, the last third in natural sort order, in which s2 precedes S10."""
    use: Literal["train", "test"] | list[str] | None = None
    """The talkers that a condition uses: a split or a list of names. By default, the test talkers."""
    longest_s: float | None = Field(None, ge=0.01)
    """Maximum length of a take, in seconds. A longer take is cropped to its loudest segment. By default, twice the
    median length for its symbol."""
    even: bool = False
    """Pad every take with silence to the length of the longest, so that all talkers have the same timing."""
    tail_s: float = Field(0.1, ge=0, le=10)
    """Seconds by which the window extends beyond the longest message."""
    extensions: list[str] = Field(default_factory=list)
    """Read only files with these extensions, such as ["wav"]. By default, all audio files."""


class Recorded(Channel):
    """The recordings come from data.voices. Each held-out talker is an evaluation condition."""

    config: RecordedConfig
    packable = True
    shareable = True
    takes = "symbols"
    gradients = False

    def build(self) -> None:
        """Load the takes, split the talkers, and select the takes of this stage's phase.

        Raises:
            ConfigError: ``source`` is not in ``[data]``, or ``layout``, ``train``, ``test`` or ``use`` is invalid.
            DataError: A file cannot be read, or a symbol has no take.
            DataLeakError: A test talker is or was used in training.
        """
        config, symbols = self.config, self.input.labels
        if not (directory := self.setup.data(config.source)):
            raise ConfigError(f"data.{config.source} is not set. Set it to a directory of recordings.", "source")
        corpus_key = ("voices", directory, *config.extensions)
        corpus = self.setup.shared(corpus_key, lambda: load_recordings(directory, config.extensions))
        # Waveform fingerprints of voiced speech also match between different takes, and would merge talkers.
        fingerprints = self.setup.shared(
            (corpus_key, "fingerprints"), lambda: CorpusFingerprints(corpus, lossy_copies=False)
        )
        takes_key = (*corpus_key, symbols, config.layout)
        all_takes = self.setup.shared(takes_key, lambda: find_takes(corpus, symbols, config.layout))
        if missing := sorted(set(symbols) - {take.symbol for take in all_takes}):
            raise DataError(
                f"{directory} has no recording of the symbol '{missing[0]}' that matches layout=\"{config.layout}\". "
                "Add one, correct the layout, or remove the symbol from speaker.vocabulary."
            )
        known_talkers = {take.talker for take in all_takes}
        held_out.validate_names("talker", known_talkers, train=config.train, test=config.test, use=config.use)
        settings = (config.train, config.test, self.setup.trained_on.get("voices", []))
        splits = self.setup.shared(
            (takes_key, digest(settings)), lambda: TalkerSplits(all_takes, fingerprints, corpus.clips, *settings)
        )
        self.talkers = splits.talkers
        self.active_talkers = self._select_talkers()
        self.take_pools = self._build_take_pools(splits)
        samples, spans, cropped_count = self.setup.shared(
            (takes_key, "samples", config.longest_s, config.even), lambda: self._concatenate_takes(corpus, all_takes)
        )
        self._register_buffers(samples, spans)
        max_take_length = max(length for _, length in spans.values())
        window = self.input.length * max_take_length + round(config.tail_s * SAMPLE_RATE)
        self.output = Spec(kind="waveform", length=window, rate=SAMPLE_RATE)
        if self.setup.phase == "train":
            used_takes = dict.fromkeys(take for pool in self.take_pools for take in pool)
            self.trains_on["voices"] = splits.list_identifiers(list(used_takes))
        self._record_provenance(corpus, splits, cropped_count)

    def _record_provenance(self, corpus: Recordings, splits: TalkerSplits, cropped_count: int) -> None:
        """Fill ``provenance``. Runs store these texts, and compare them when they resume."""
        source, longest_s, take_count = self.config.source, self.config.longest_s, len(splits.takes)
        unused_count = len(corpus.clips) + len(corpus.silent_names) - take_count
        unused = f", and {unused_count} files that are silent or say no symbol" if unused_count else ""
        self.provenance[source] = f"{take_count} recorded takes{unused} (checksum {corpus.checksum})"
        self.provenance[f"{source}, divided"] = held_out.describe_splits(self.talkers)
        if pairs := [" = ".join(pair) for pair in splits.duplicate_talkers]:
            self.provenance[f"{source}, kept together"] = held_out.describe_splits({"some sound is the same": pairs})
        limit = f"{longest_s:g} s" if longest_s else "twice the median for their symbol"
        self.provenance[f"{source}, cut"] = f"{cropped_count} of {take_count} takes, to {limit}"

    def _select_talkers(self) -> list[str]:
        """Return the names of the talkers that this stage samples from."""
        use, phase = self.config.use, self.setup.phase
        if not self.talkers["test"] and use in (None, "test"):
            raise ConfigError('no talker is held out. Add another talker, or set use = "train".', "use")
        if use and isinstance(use, list):
            names = use
        else:
            names = self.talkers[use if isinstance(use, str) else phase] or self.talkers["train"]
        test_names = [name for name in names if name in self.talkers["test"]]
        if phase == "train" and test_names:
            raise DataLeakError(
                f"'{test_names[0]}' is a test talker, so training cannot use it. Select training talkers with train.",
                "use",
            )
        return names

    def _build_take_pools(self, splits: TalkerSplits) -> list[list[Take]]:
        """Return the takes to sample from, at index talker * vocabulary size + symbol.

        If a training talker has no take of a symbol in this phase, the other training talkers' takes are used.
        """
        phase, pools = self.setup.phase, []
        by_symbol = [splits.select_takes(self.active_talkers, symbol, phase) for symbol in self.input.labels]
        for talker in self.active_talkers:
            for symbol, takes in zip(self.input.labels, by_symbol):
                pool = [take for take in takes if take.talker == talker]
                if not pool and talker in self.talkers["train"]:
                    pool = splits.select_takes(self.talkers["train"], symbol, phase)
                if not pool:
                    raise DataError(f"talker '{talker}' has no take of '{symbol}' for {phase}. Add a recording.")
                pools.append(pool)
        return pools

    def _concatenate_takes(
        self, corpus: Recordings, takes: list[Take]
    ) -> tuple[torch.Tensor, dict[Take, tuple[int, int]], int]:
        """Return one zero followed by all samples, each take's (start, length), and the number of cropped takes."""
        waveforms, cropped_count = load_waveforms(corpus, takes, self.config.longest_s)
        if self.config.even:
            max_length = max(map(len, waveforms))
            waveforms = [np.pad(waveform, (0, max_length - len(waveform))) for waveform in waveforms]
        lengths = [len(waveform) for waveform in waveforms]
        starts = np.cumsum([1, *lengths]).tolist()
        samples = torch.from_numpy(np.concatenate([np.zeros(1, np.float32), *waveforms]))
        return samples.to(self.setup.device), dict(zip(takes, zip(starts, lengths))), cropped_count

    def _register_buffers(self, samples: torch.Tensor, spans: dict[Take, tuple[int, int]]) -> None:
        """Store the samples, the spans of all pools in order, and each pool's size and first row in ``spans``."""
        pool_sizes = torch.tensor([len(pool) for pool in self.take_pools])
        self.sounds = nn.Buffer(samples, persistent=False)
        self.spans = nn.Buffer(
            torch.tensor([spans[take] for pool in self.take_pools for take in pool]), persistent=False
        )
        self.counts = nn.Buffer(pool_sizes, persistent=False)
        self.firsts = nn.Buffer(pool_sizes.cumsum(0) - pool_sizes, persistent=False)

    def conditions(self) -> dict[str, dict[str, Any]]:
        """Return the settings of the condition ``train_talkers``, and of ``talker_NAME`` for each test talker."""
        test_conditions = {f"talker_{name}".replace(".", "_"): {"use": [name]} for name in self.talkers["test"]}
        return {"train_talkers": {"use": "train"}} | test_conditions

    def forward(self, signal: Signal) -> Signal:
        """Map one-hot symbols (batch, time, vocabulary) to waveforms (batch, window).

        The note ``spoken`` is the number of speech samples, and ``talker`` is an index into ``active_talkers``.
        """
        symbols, window = signal.data.argmax(-1), self.output.length
        talkers = self.randint(len(self.active_talkers), len(symbols))
        pools = talkers[:, None] * self.input.size + symbols
        takes = self.firsts[pools] + (self.rand(*symbols.shape) * self.counts[pools]).long()
        starts, lengths = self.spans[takes].unbind(-1)
        lengths = lengths * signal.mask
        ends = lengths.cumsum(1)
        # Output sample t is self.sounds[t + shift]. The shift is constant within a take, and jumps where one begins.
        take_shifts = starts - (ends - lengths)
        jumps = take_shifts.diff(dim=1, prepend=torch.zeros_like(take_shifts[:, :1]))
        time = torch.arange(window, device=symbols.device)
        shifts = jumps.new_zeros(len(symbols), window + 1).scatter_add(1, ends - lengths, jumps)[:, :window].cumsum(1)
        speech_lengths = lengths.sum(1)
        waveforms = self.sounds[(shifts + time) * (time < speech_lengths[:, None])]  # Index 0 is silence.
        notes = signal.notes | {"spoken": speech_lengths, "talker": talkers}
        return Signal(waveforms, torch.full_like(speech_lengths, window), notes)
