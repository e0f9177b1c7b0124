import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate, resample_poly
from tiny import SPOKEN, create_channel_stage, make_symbol_spec

import emergent
from emergent import (
    ConfigError,
    DataError,
    Signal,
)

WORDS = ["yes", "no"]
TALKERS = {"ann": "en+f2", "bob": "en+m3", "cy": "en+f4"}


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    """Three takes of each word by each talker, as SYMBOL_TALKER_TAKE.wav."""
    directory = tmp_path_factory.mktemp("spoken")
    for talker, voice in TALKERS.items():
        for word in WORDS:
            for take, (pitch, rate) in enumerate([(25, 150), (50, 180), (80, 210)]):
                file = directory / f"{word}_{talker}_{take}.wav"
                subprocess.run(["espeak-ng", "-v", voice, f"-p{pitch}", f"-s{rate}", "-w", file, word], check=True)
    return directory


def create_voice(directory, phase="train", trained_on=None, words=WORDS, **settings):
    """The default layouts are those of the `corpus_directory` fixture and of its rearranged copy in voices/."""
    settings.setdefault("layout", "{talker}/{symbol}_*" if directory == "voices" else "{symbol}_{talker}_*")
    setup = {"paths": {"voices": str(directory)}, "phase": phase, "trained_on": trained_on or {}}
    return create_channel_stage({"type": "recorded", **settings}, make_symbol_spec(words, 3), **setup)


def get_file_names(stage):
    return {take.clip.name for takes in stage.take_pools for take in takes}


def copy_with_layout(corpus_directory, pattern, names=None):
    for file in corpus_directory.iterdir():
        word, talker, take = file.stem.split("_")
        target = Path("voices", pattern.format(word=word, talker=(names or {}).get(talker, talker), take=take))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)


def test_message_concatenates_takes_of_one_talker(corpus_directory):
    stage = create_voice(corpus_directory, "test", test=["bob", "cy"])
    messages = [(0, 1, 0), (1,), (), (1, 1)] * 3
    output = stage(Signal.from_symbols(messages, 2, 3))
    assert set(output.notes["talker"].tolist()) == {0, 1}
    for message, waveform, talker, end in zip(
        messages, output.data.numpy(), output.notes["talker"], output.notes["spoken"]
    ):
        start = 0
        for symbol in message:
            pool = 2 * talker + symbol
            lengths = stage.spans[stage.firsts[pool] :][:3, 1].tolist()
            takes = sorted(corpus_directory.glob(f"{WORDS[symbol]}_{['bob', 'cy'][talker]}_*"))
            correlations = [
                compute_peak_correlation(file, waveform[start : start + length])
                for file, length in zip(takes, sorted(lengths)[::-1])
            ]
            assert max(correlations) > 0.98
            start += sorted(lengths)[::-1][np.argmax(correlations)]
        assert start == end
        assert not waveform[end:].any()


def compute_peak_correlation(file, waveform):
    reference = resample_poly(soundfile.read(file)[0], 320, 441)
    return correlate(reference, waveform).max() / np.linalg.norm(reference) / np.linalg.norm(waveform)


@pytest.mark.parametrize(
    ("pattern", "layout"),
    [
        ("{talker}/{word}/{take}.wav", "{talker}/{symbol}/*"),
        ("{talker}/{word}_{take}.WAV", "{talker}/{symbol}_*"),
        ("recordings/{word}_{talker}_{take}.wav", "*/{symbol}_{talker}_*"),
    ],
)
def test_talkers_and_takes_are_held_out(corpus_directory, pattern, layout):
    copy_with_layout(corpus_directory, pattern)
    train, validation, test = (
        get_file_names(create_voice("voices", phase, layout=layout)) for phase in ("train", "validation", "test")
    )
    assert [len(split) for split in (train, validation, test)] == [10, 2, 6]
    assert len(train | validation | test) == 18
    assert all("cy" in name for name in test)
    assert create_voice("voices", layout=layout).conditions() == {
        "train_talkers": {"use": "train"},
        "talker_cy": {"use": ["cy"]},
    }


def test_renamed_training_talker_is_not_held_out(corpus_directory):
    identifiers = create_voice(corpus_directory).trains_on
    copy_with_layout(corpus_directory, "{talker}/{word}_{take}.wav", {"ann": "zoe", "bob": "yan", "cy": "xi"})
    assert create_voice("voices").talkers["test"] == ["zoe"]
    assert create_voice("voices", "test", identifiers).talkers["test"] == ["xi"]
    assert get_file_names(create_voice("voices", "validation", identifiers)) == {"zoe/yes_0.wav", "zoe/no_0.wav"}


def test_layout_determines_held_out_talkers(corpus_directory):
    copy_with_layout(corpus_directory, "{talker}/session{take}/{word}.wav", {"ann": "dev", "bob": "S10", "cy": "s9"})
    with pytest.raises(ConfigError) as raised:
        create_voice("voices", layout="")
    assert raised.value.full_key == "layout"
    stage = create_voice("voices", "test", layout="{talker}/*/{symbol}")
    assert stage.talkers == {"train": ["dev", "s9"], "validation": [], "test": ["S10"], "unused": []}
    assert get_file_names(stage) == {f"S10/session{take}/{word}.wav" for take in range(3) for word in WORDS}
    assert create_voice("voices", "test", {"voices": ["talker s10"]}, layout="{talker}/*/{symbol}").active_talkers == [
        "s9"
    ]


def test_provenance_counts_cropped_takes(corpus_directory):
    assert create_voice(corpus_directory, longest_s=0.1).provenance["voices, cut"] == "18 of 18 takes, to 0.1 s"
    copy_with_layout(corpus_directory, "{talker}/{word}_{take}.wav")
    samples, rate = soundfile.read("voices/ann/no_0.wav")
    soundfile.write("voices/ann/no_0.wav", np.tile(samples, 4), rate)
    assert create_voice("voices").provenance["voices, cut"].startswith("1 of 18 takes")
    assert create_voice("voices", longest_s=9).provenance["voices, cut"].startswith("0 of 18 takes")


def test_long_take_is_cropped_and_missing_take_is_reported(corpus_directory):
    assert create_voice(corpus_directory, longest_s=0.1, tail_s=0).output.length == 3 * 1600
    with pytest.raises(DataError, match="'maybe'"):
        create_voice(corpus_directory, words=["yes", "maybe"])
    copy_with_layout(corpus_directory, "{talker}/{word}_{take}.wav")
    for file in Path("voices/cy").glob("no_*"):
        file.unlink()
    with pytest.raises(DataError, match=r"'cy'.*'no'"):
        create_voice("voices", "test")


def test_even_pads_takes_to_equal_length(corpus_directory):
    message = Signal.from_symbols([(1, 0, 1)], 2, 3)
    concatenated, even = (
        create_voice(corpus_directory, tail_s=0, even=even)(message).data[0].numpy() for even in (False, True)
    )
    takes = [np.trim_zeros(slot, "b") for slot in even.reshape(3, -1)]
    assert np.array_equal(np.concatenate(takes), np.trim_zeros(concatenated, "b"))
    assert sum(map(len, takes)) < len(even) == len(concatenated)


@pytest.mark.slow
def test_recorded_voice_passes_channel_contract(corpus_directory):
    experiment = SPOKEN | {
        "data": {"voices": str(corpus_directory)},
        "speaker": {"hidden": 8, "vocabulary": WORDS, "max_length": 2},
    }
    assert "shapes" in emergent.check_plugin("channel", "recorded", {"layout": "{symbol}_{talker}_*"}, experiment)
