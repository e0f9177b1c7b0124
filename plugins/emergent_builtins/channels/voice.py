"""The base class of text-to-speech voices, which convert phones to 16 kHz speech and cache it.

Every waveform is padded to one window: the longest message plus a tail. Its length therefore carries no information.
"""

import itertools
import math
import os
import random
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from emergent import Channel, Config, ConfigError, ResourceLimitError, Signal, Spec, UnknownNameError, fixed_shapes
from emergent_builtins.channels.word_cache import Request, WordCache, get_capacity, look_up_words
from emergent_builtins.channels.word_table import WordTable
from emergent_builtins.datasets.audio.files import SAMPLE_RATE, require_posix, resample

MAX_PHONES = 100
MAX_PHONE_NAME_LENGTH = 4
MAX_PROBE_PAIRS = 100
SILENCE_AMPLITUDE = 64
"""In int16 units. Leading and trailing samples up to this amplitude are trimmed."""
MAX_SYNTHESIS_THREADS = 8
"""Beyond this, the Python code that reads and trims the samples is the bottleneck."""
MIN_UTTERANCES_PER_THREAD = 4


class Utterance(NamedTuple):
    """A phone sequence, with one value of each voice setting. The units of pitch and rate depend on the voice."""

    phones: tuple[str, ...]
    speaker: str
    pitch: float
    rate: float


class VoiceConfig(Config):
    """Settings that all text-to-speech voices share."""

    tail_s: float = Field(0.1, ge=0, le=10)
    """Seconds by which the window extends beyond the longest message."""
    cache_mb: float = Field(512, ge=0)
    """Size of the LRU cache of speech in host memory, in MiB. Results do not depend on it."""
    timeout_s: float = Field(30, gt=0)
    """Seconds to wait for output from the synthesiser before reporting an error."""


class SpeechCache:
    """An LRU cache from utterances to samples. ``bytes`` is its current size, which is at most ``limit_bytes``."""

    def __init__(self, limit_bytes: float) -> None:
        self.limit_bytes, self.bytes = limit_bytes, 0
        self.speech: OrderedDict[Utterance, np.ndarray] = OrderedDict()

    def get(self, utterance: Utterance) -> np.ndarray | None:
        """Return the samples of ``utterance``, or None on a miss."""
        if utterance in self.speech:
            self.speech.move_to_end(utterance)
        return self.speech.get(utterance)

    def insert(self, utterance: Utterance, samples: np.ndarray) -> None:
        """Add an entry, and evict the least recently used entries until the cache fits its limit."""
        self.speech[utterance] = samples
        self.bytes += samples.nbytes
        while self.bytes > self.limit_bytes:
            _, evicted = self.speech.popitem(last=False)
            self.bytes -= evicted.nbytes


class Voice(Channel):
    """A stage from symbols to waveforms. A subclass implements `has_phone`, `describe` and `synthesise`.

    Its config must add ``speaker``, ``pitch`` and ``rate``. Each is one value, or a list to sample from per utterance.

    Attributes:
        inventory: The phones that numbered symbols map to, in order.
        aliases: The synthesiser's names for phones that the vocabulary spells differently.
        thread_safe: Declares that `synthesise` may run in several threads at once. Large batches are then split.
        phones: The phone or syllable of each symbol.
        setting_values: The possible values of ``speaker``, ``pitch`` and ``rate``.
        cache_key: Identifies this voice and its settings in `Setup.shared`.
    """

    config: VoiceConfig
    takes = "symbols"
    gradients = False
    inventory: ClassVar[Sequence[str]]
    aliases: ClassVar[Mapping[str, str]] = {}
    thread_safe: ClassVar[bool] = False

    def has_phone(self, speaker: str, phone: str) -> bool:
        """Return whether the synthesiser's voice ``speaker`` can say ``phone``."""
        raise NotImplementedError

    def list_phones(self, speaker: str) -> Sequence[str]:
        """Return the phones that an error message suggests when ``speaker`` lacks one."""
        return self.inventory

    def describe(self) -> str:
        """Start the synthesiser, and return its name and version for the run's provenance."""
        raise NotImplementedError

    def synthesise(self, utterances: Sequence[Utterance]) -> Iterator[tuple[bytes, int]]:
        """Yield raw 16-bit mono samples and their rate in Hz for each of ``utterances``, which share one speaker."""
        raise NotImplementedError

    def build(self) -> None:
        """Map the symbols to phones, start the synthesiser, and measure the length of the window.

        Raises:
            ConfigError: The voice cannot say a symbol, or two symbols have the same phones.
            ResourceLimitError: A message could have more than `MAX_PHONES` phones.
            DependencyError: The synthesiser is missing or fails.
        """
        require_posix()
        labels = self.input.labels
        is_numbered = labels == tuple(map(str, range(len(labels))))
        if is_numbered:
            if len(labels) > len(self.inventory):
                raise ConfigError(
                    f"speaker.vocabulary={len(labels)} exceeds this voice's {len(self.inventory)} default phones. "
                    "Decrease it, or set it to a list of phones."
                )
            labels = tuple(self.inventory[: len(labels)])
        self.phones = tuple(self.aliases.get(label, label) for label in labels)
        settings = self.config.model_dump()
        self.setting_values: dict[str, list[Any]] = {
            key: settings[key] if isinstance(settings[key], list) else [settings[key]] for key in Utterance._fields[1:]
        }
        self.cache_key = (type(self), self.phones, self.input.length, repr(settings), repr(self.setup.programs))
        self.cache = self.setup.shared(self.cache_key, lambda: SpeechCache(self.config.cache_mb * 2**20))
        self.pronunciations = self.setup.shared((self.cache_key, "pronunciations"), self._parse_vocabulary)
        max_phone_count = self.input.length * max(map(len, self.pronunciations.values()))
        if max_phone_count > MAX_PHONES:
            raise ResourceLimitError(
                f"a message may have at most {MAX_PHONES} phones, got {max_phone_count}. Decrease speaker.max_length."
            )
        description, max_sample_count = self.setup.shared(
            (self.cache_key, "probe"), lambda: (self.describe(), self._estimate_max_sample_count())
        )
        self.provenance[self.type_name] = description
        window = max_sample_count + round(self.config.tail_s * SAMPLE_RATE)
        self.output = Spec(kind="waveform", length=window, rate=SAMPLE_RATE)

    def _parse_vocabulary(self) -> dict[tuple[str, str], list[str]]:
        """Return the phones of each (speaker, symbol), after checking that no two symbols are homophones."""
        pairs = itertools.product(self.setting_values["speaker"], self.phones)
        pronunciations = {(speaker, symbol): self._parse_symbol(speaker, symbol) for speaker, symbol in pairs}
        symbol_by_phones: dict[tuple[str, ...], str] = {}
        for (speaker, symbol), phones in pronunciations.items():
            first_symbol = symbol_by_phones.setdefault((speaker, *phones), symbol)
            if first_symbol != symbol:
                raise ConfigError(
                    f"the symbols '{first_symbol}' and '{symbol}' have the same phones, {' '.join(phones)}. "
                    "Remove one from speaker.vocabulary."
                )
        return pronunciations

    def _parse_symbol(self, speaker: str, symbol: str) -> list[str]:
        """Split ``symbol`` into phones by longest match. A plus sign forces a boundary."""
        phones: list[str] = []
        remainder = symbol.replace("+", " ").strip()
        while remainder or not phones:
            token = remainder.split()[0][:MAX_PHONE_NAME_LENGTH] if remainder else ""
            prefixes = (token[:length] for length in range(len(token), 0, -1))
            name = next((name for name in prefixes if self.has_phone(speaker, self.aliases.get(name, name))), None)
            if not name:
                context = f" (in '{symbol}')" if remainder != symbol else ""
                raise UnknownNameError(
                    f"{self.type_name}'s voice '{speaker}' has no phone '{remainder}'{context}. In speaker.vocabulary, "
                    f"use the synthesiser's ASCII names, such as {' '.join(self.list_phones(speaker))}"
                )
            phones.append(self.aliases.get(name, name))
            remainder = remainder.removeprefix(name).lstrip()
        return phones

    def expand_syllables(self, utterance: Utterance) -> Utterance:
        """Return ``utterance`` with each syllable replaced by its phones."""
        phones = (phone for symbol in utterance.phones for phone in self.pronunciations[utterance.speaker, symbol])
        return utterance._replace(phones=tuple(phones))

    def _estimate_max_sample_count(self) -> int:
        """Return the longest duration of full-length messages that repeat a symbol pair. The tail covers any error."""
        length = self.input.length
        pairs = list(itertools.product(self.phones, repeat=2))
        if len(pairs) > MAX_PROBE_PAIRS:
            pairs = [(phone, phone) for phone in self.phones] + random.Random(0).sample(pairs, MAX_PROBE_PAIRS)
        messages = [(pair * length)[:length] for pair in pairs]
        speakers, pitches, rates = self.setting_values.values()
        probes = [Utterance(message, speaker, pitches[0], min(rates)) for speaker in speakers for message in messages]
        return max(map(len, self.say(probes)))

    def say(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        """Return int16 samples at 16 kHz for each utterance, without leading or trailing silence. Misses are cached."""
        speech = {
            utterance: self.cache.get(utterance) if utterance.phones else np.zeros(0, np.int16)
            for utterance in utterances
        }
        misses = [utterance for utterance, samples in speech.items() if samples is None]
        for speaker in dict.fromkeys(utterance.speaker for utterance in misses):
            batch = [utterance for utterance in misses if utterance.speaker == speaker]
            for utterance, samples in zip(batch, self._render_in_threads(batch), strict=True):
                speech[utterance] = samples
                self.cache.insert(utterance, samples)
        return [speech[utterance] for utterance in utterances]  # type: ignore[misc]

    def _render_in_threads(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        """Call `_render_utterances`, in several threads if the batch is large enough and the voice allows it."""
        cpu_count = os.process_cpu_count() or 1
        thread_count = min(len(utterances) // MIN_UTTERANCES_PER_THREAD, cpu_count, MAX_SYNTHESIS_THREADS)
        if thread_count < 2 or not self.declares("thread_safe"):
            return self._render_utterances(utterances)
        bounds = [len(utterances) * index // thread_count for index in range(thread_count + 1)]
        shards = [utterances[start:stop] for start, stop in itertools.pairwise(bounds)]
        with ThreadPoolExecutor(thread_count) as executor:
            return list(itertools.chain.from_iterable(executor.map(self._render_utterances, shards)))

    def _render_utterances(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        """Synthesise ``utterances`` of one speaker, resample them to 16 kHz and trim their silence."""
        rendered = []
        replies = self.synthesise([self.expand_syllables(utterance) for utterance in utterances])
        for utterance, (raw, rate) in zip(utterances, replies, strict=True):
            samples = resample(np.frombuffer(raw, np.int16).astype(np.float32), rate)
            audible = np.flatnonzero(np.abs(samples) > SILENCE_AMPLITUDE)
            if not len(audible):
                raise ConfigError(
                    f"{self.type_name} produced silence for '{' '.join(utterance.phones)}'. "
                    "Use only audible phones in speaker.vocabulary."
                )
            rendered.append(samples[audible[0] : audible[-1] + 1].clip(-32767, 32767).astype(np.int16))
        return rendered

    def _synthesise_requests(self, requests: Sequence[Request]) -> tuple[np.ndarray, list[int]]:
        """Return int16 samples (requests, window), and the number of speech samples in each row."""
        speakers, pitches, rates = self.setting_values.values()
        utterances = []
        for speaker, pitch, rate, *symbols in requests:
            phones = tuple(self.phones[symbol - 1] for symbol in symbols if symbol)
            utterances.append(Utterance(phones, speakers[speaker], pitches[pitch], rates[rate]))
        speech, batch = self.say(utterances), np.zeros((len(utterances), self.output.length), np.int16)
        for row, samples in zip(batch, speech):
            if len(samples) > len(row):
                raise ConfigError(
                    f"a message of {len(samples) / SAMPLE_RATE:.2f} s exceeds the window of "
                    f"{len(row) / SAMPLE_RATE:.2f} s. Increase the voice's tail_s, which is {self.config.tail_s:g}.",
                    "tail_s",
                )
            row[: len(samples)] = samples
        return batch, list(map(len, speech))

    def _look_up_speech(self, requests: Tensor) -> tuple[Tensor, Tensor]:
        """Return int16 samples (batch, window) and speech lengths (batch,) for `Request` rows (batch, columns)."""
        spec, window, device = self.input, self.output.length, self.device
        option_counts = [len(values) for values in self.setting_values.values()]

        def make_table() -> WordTable:
            return WordTable(spec, option_counts, self._synthesise_requests, device)

        def make_cache() -> WordCache:
            request_count = math.prod(option_counts) * sum(spec.size**length for length in range(spec.length + 1))
            capacity = min(get_capacity(device, window), request_count)
            return WordCache(self._synthesise_requests, window, capacity, device)

        if fixed_shapes() and WordTable.fits(spec, option_counts, window):
            return self.setup.shared((self.cache_key, "table", spec.fixed_length, device), make_table).look_up(requests)
        cache = self.setup.shared((self.cache_key, "word cache", device), make_cache)
        return look_up_words(requests, cache.handle, window) if fixed_shapes() else cache.look_up(requests)

    def forward(self, signal: Signal) -> Signal:
        """Map one-hot symbols (batch, time, vocabulary) to waveforms (batch, window).

        The note ``spoken`` is the number of speech samples. Unless shapes are fixed, each setting with several values
        adds a note with the sampled value, such as ``voice_pitch``.
        """
        options = [self.randint(len(values), len(signal.data)) for values in self.setting_values.values()]
        requests = torch.cat([torch.stack(options, 1), (signal.data.argmax(-1) + 1) * signal.mask], 1)
        samples, speech_lengths = self._look_up_speech(requests)
        notes = dict(signal.notes)
        for (key, values), indices in zip(self.setting_values.items(), options):
            if len(values) > 1 and not fixed_shapes():
                notes[f"voice_{key}"] = [values[index] for index in indices.tolist()]
        waveforms = samples.float().mul_(2**-15)
        return Signal(
            waveforms, torch.full_like(speech_lengths, self.output.length), notes | {"spoken": speech_lengths}
        )
