"""Festival, the acoustic paper's second voice: a diphone synthesiser that is run as an external program."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from emergent import ConfigError, DependencyError, UnknownNameError
from emergent_builtins.channels.synthesis.subprocess_client import VoiceProcess
from emergent_builtins.channels.voice import Utterance, Voice, VoiceConfig

Name = Annotated[str, Field(pattern=r"^\w+$")]
Pitch = Annotated[float, Field(ge=50, le=400)]
Rate = Annotated[float, Field(ge=2, le=30)]
MARGIN_S = 0.01
GARBAGE_COLLECTION_INTERVAL = 50
"""In utterances."""
INSTALL_HINT = "on Debian: apt-get install festival festvox-kallpc16k"


class FestivalConfig(VoiceConfig):
    """Settings of the `festival` voice."""

    speaker: Name | Annotated[list[Name], Field(min_length=1)] = "kal_diphone"
    """The name of an installed diphone voice. With a list, each utterance samples one."""
    pitch: Pitch | Annotated[list[Pitch], Field(min_length=1)] = 120.0
    """Fundamental frequency, in Hz. With a list, each utterance samples one."""
    rate: Rate | Annotated[list[Rate], Field(min_length=1)] = 10.0
    """Speaking rate, in phones per second. With a list, each utterance samples one."""


class Festival(Voice):
    """If the festival executable is not on the PATH, set programs.festival to its path."""

    config: FestivalConfig
    packable = True
    shareable = True
    inventory = tuple("aeioumnlrsptkbdgfvz")
    aliases: ClassVar[Mapping[str, str]] = {"a": "aa", "e": "eh", "i": "iy", "o": "ow", "u": "uw"}

    def _get_server(self, speaker: str) -> VoiceProcess:
        """Return the Festival process for ``speaker``, which is started on first use."""

        def start() -> VoiceProcess:
            name = self.setup.programs.get("festival", "festival")
            if not (program := shutil.which(name)):
                raise DependencyError(
                    f"the Festival executable '{name}' was not found. Install it ({INSTALL_HINT}), "
                    "or set programs.festival to its path."
                )
            process = VoiceProcess("Festival", [program, "--heap", "1000000", "--pipe"], self.config.timeout_s)
            _send_expression(process, f"(begin (voice_{speaker}) (quote ready))")
            if process.read_line() != "ready":
                raise UnknownNameError(f"Festival has no voice '{speaker}'. Install it ({INSTALL_HINT}).", "speaker")
            return process

        return self.setup.shared((self.cache_key, speaker), start)

    def list_phones(self, speaker: str) -> Sequence[str]:
        """Return the phone set of ``speaker``, as Festival reports it."""
        process = self._get_server(speaker)
        _send_expression(process, "(mapcar car (cadr (assoc 'phones (PhoneSet.description '(phones)))))")
        return [name for name in process.read_line().strip("()").split() if re.fullmatch("[a-z]+", name)]

    def has_phone(self, speaker: str, phone: str) -> bool:
        """Return whether ``phone`` is in the phone set of ``speaker``."""
        return phone in self.list_phones(speaker)

    def describe(self) -> str:
        """Check that every speaker can say every pair of symbols, and return Festival's name and version."""
        for speaker in self.setting_values["speaker"]:
            process = self._get_server(speaker)
            # A voice may have two phones, but lack their diphone.
            pairs = itertools.product(self.phones, repeat=min(self.input.length, 2))
            list(self.synthesise([self.expand_syllables(Utterance(pair, speaker, 120, 10)) for pair in pairs]))
        _send_expression(process, "(read-from-string festival_version)")
        return f"Festival {process.read_line().partition(':')[0]}"

    def synthesise(self, utterances: Sequence[Utterance]) -> Iterator[tuple[bytes, int]]:
        """Yield each utterance's 16-bit samples and sample rate. Raise `ConfigError` if a diphone is missing."""
        process = self._get_server(utterances[0].speaker)
        with tempfile.TemporaryDirectory() as directory:
            escaped_directory = directory.replace("\\", "\\\\").replace('"', '\\"')
            for index, (phones, _, pitch, rate) in enumerate(utterances):
                should_collect = (index + 1) % GARBAGE_COLLECTION_INTERVAL == 0 or index == len(utterances) - 1
                _send_expression(
                    process,
                    f"(begin (set! FP_F0 {pitch}) (set! FP_duration {1000 / rate}) "
                    f"(let ((wave (utt.wave (utt.synth (Utterance Phones (pau {' '.join(phones)} pau pau)))))) "
                    f'(wave.save wave "{escaped_directory}/{index}" (quote raw)) '
                    f"{'(gc)' if should_collect else ''} "
                    "(cadr (assoc 'sample_rate (wave.info wave)))))",
                )
            replies = [process.read_line() for _ in utterances]
            stderr = process.read_stderr()  # Festival only warns when it substitutes another diphone.
            if "diphone" in stderr or "failed" in replies:
                raise ConfigError(f"Festival cannot synthesise a message ({stderr[:200]}). Change speaker.vocabulary.")
            for index, (utterance, sample_rate) in enumerate(zip(utterances, map(int, replies))):
                # The pauses are cropped, because the end of the last one depends on the previous utterance.
                start_s = 1 / utterance.rate - MARGIN_S
                end_s = (1 + len(utterance.phones)) / utterance.rate + MARGIN_S
                samples = Path(directory, str(index)).read_bytes()
                yield samples[2 * int(start_s * sample_rate) : 2 * int(end_s * sample_rate)], sample_rate


def _send_expression(process: VoiceProcess, expression: str) -> None:
    """Make Festival print a line with the value of a Scheme ``expression``, or with "failed" on an error."""
    process.send(f'(unwind-protect (format t "%l\\n" {expression}) (format t "failed\\n")) (fflush nil)')
