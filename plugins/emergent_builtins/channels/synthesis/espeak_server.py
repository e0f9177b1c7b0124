"""A server process around the eSpeak NG library. It imports only the standard library, so that it starts quickly.

Its arguments are the library, the directory that contains espeak-ng-data ("" for the default), and the voice.
It first prints a JSON line with its version and sample rate, or with an error. Each request is then a line
``isolate pitch rate phonemes``. Each reply is a line ``byte_count spoken_phonemes``, followed by 16-bit samples.
"""

import contextlib
import ctypes
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

# From speak_lib.h.
OUTPUT_SYNCHRONOUS, PHONEME_EVENTS, DONT_EXIT = 2, 0x0001, 0x8000
POSITION_CHARACTER, UTF8, PHONEMES = 1, 1, 0x100
RATE, PITCH = 1, 3
EVENT_LIST_END, EVENT_PHONEME = 0, 7
DEFAULT_PRIORITY = 5

DEFAULT_LANGUAGE = "eo"
"""Used if the voice names only a variant."""


class Event(ctypes.Structure):
    """The struct espeak_EVENT."""

    _fields_ = (
        ("type", ctypes.c_int),
        ("unused", ctypes.c_int * 5),
        ("user_data", ctypes.c_void_p),
        ("name", ctypes.c_char * 8),
    )


def exit_with_error(message: str, is_unknown_voice: bool = False) -> NoReturn:
    """Report a startup error to the client, and exit."""
    print(json.dumps({"error": message, "is_unknown_voice": is_unknown_voice}), flush=True)
    sys.exit(1)


def rank_voice_file(path: Path, directory: Path, name: str) -> int | None:
    """Return how well a voice file matches ``name`` in any column of `espeak-ng --voices`: 0 is best, None no match."""
    if name in (normalize_name(path.name), normalize_name(path.relative_to(directory).as_posix())):
        return 0
    ranks = []
    for line in path.read_text("utf-8", "replace").splitlines():
        key, *values = line.partition("//")[0].split() or [""]
        if key == "name" and normalize_name(" ".join(values)) == name:
            ranks.append(1)
        elif key == "language" and values and directory.name == "lang" and normalize_name(values[0]) == name:
            priority = int(values[1]) if len(values) > 1 and values[1].isdigit() else DEFAULT_PRIORITY
            ranks.append(1 + priority)
    return min(ranks, default=None)


def normalize_name(name: str) -> str:
    """Return a key that ignores case, and treats underscores as spaces."""
    return name.lower().replace("_", " ").strip()


def find_voice_file(directory: Path, name: str) -> Path | None:
    """Return the file under ``directory`` that matches ``name`` best, or None. MBROLA voices are skipped."""
    files = sorted(path for path in directory.rglob("*") if path.is_file() and path.parent.name != "mb")
    all_ranks = {path: rank_voice_file(path, directory, normalize_name(name)) for path in files}
    ranks = {path: value for path, value in all_ranks.items() if value is not None}
    return min(ranks, key=ranks.__getitem__, default=None)


def build_voice_definition(data_directory: Path, voice: str) -> str:
    """Return the definition of ``language+variant``, without flutter and roughness, which keep state between calls."""
    language, _, variant = voice.partition("+")
    if not variant and not find_voice_file(data_directory / "lang", language):
        language, variant = DEFAULT_LANGUAGE, language
    lines = []
    for name, subdirectory in ((language, "lang"), (variant, "voices")):
        if not name:
            continue
        path = find_voice_file(data_directory / subdirectory, name)
        if not path:
            hint = "`espeak-ng --voices` lists the languages, and `espeak-ng --voices=variant` the variants."
            exit_with_error(f"unknown voice '{name}'. {hint}", is_unknown_voice=True)
        lines += [line for line in path.read_text("utf-8", "replace").splitlines() if "language variant" not in line]
    return "\n".join([*lines, "flutter 0", "roughness 0", ""])


def main(library: str, data_parent: str, voice: str) -> None:
    """Load the library and the voice, and serve requests until stdin is closed."""
    try:
        espeak, output = ctypes.CDLL(library), sys.stdout.buffer
    except OSError as error:
        exit_with_error(f"{error}. Add the directories of its dependencies to LD_LIBRARY_PATH.")
    rate = espeak.espeak_Initialize(
        OUTPUT_SYNCHRONOUS, 1000, os.fsencode(data_parent) or None, PHONEME_EVENTS | DONT_EXIT
    )
    if rate <= 0:
        exit_with_error("espeak-ng-data was not found. Reinstall eSpeak NG.")
    espeak.espeak_Info.restype = ctypes.c_char_p
    data_path = ctypes.c_char_p()
    version = espeak.espeak_Info(ctypes.byref(data_path)).decode()
    definition = build_voice_definition(Path(os.fsdecode(data_path.value or b"")), voice)
    # eSpeak lower-cases the path, truncates it and splits it at a +, so only a short relative one is safe.
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        Path("voice").write_text(definition, "utf-8")
        if espeak.espeak_SetVoiceByFile(b"voice"):
            exit_with_error(f"cannot load the voice '{voice}'. Choose another, or reinstall eSpeak NG.")
    chunks: list[bytes] = []
    spoken_phonemes: list[bytes] = []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(Event))
    def collect_output(samples: int | None, count: int, events: ctypes._Pointer[Event]) -> int:
        if samples:
            chunks.append(ctypes.string_at(samples, 2 * count))
        index = 0
        while events[index].type != EVENT_LIST_END:
            if events[index].type == EVENT_PHONEME:
                spoken_phonemes.append(events[index].name)
            index += 1
        return 0

    def synthesize_reply(pitch: bytes, speed: bytes, text: bytes) -> None:
        espeak.espeak_SetParameter(PITCH, int(pitch), 0)
        espeak.espeak_SetParameter(RATE, int(speed), 0)
        if espeak.espeak_Synth(text, len(text) + 1, 0, POSITION_CHARACTER, 0, UTF8 | PHONEMES, None, None):
            sys.exit(f"cannot synthesise {text.decode()}")
        samples = b"".join(chunks)
        output.write(b"%d %s\n%s" % (len(samples), b" ".join(spoken_phonemes), samples))
        output.flush()
        chunks.clear()
        spoken_phonemes.clear()

    espeak.espeak_SetSynthCallback(collect_output)
    print(json.dumps({"version": version, "rate": rate}), flush=True)
    for line in sys.stdin.buffer:
        isolate, *request = line.split()
        if isolate == b"0":
            synthesize_reply(*request)
        elif not (child := os.fork()):  # A forked child synthesises it, so the library's state stays unchanged.
            synthesize_reply(*request)
            os._exit(0)
        elif status := os.waitpid(child, 0)[1]:
            sys.exit(f"status {status} on {request[-1].decode()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
