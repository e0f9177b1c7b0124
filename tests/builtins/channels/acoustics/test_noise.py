import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import lfilter, resample_poly
from tiny import create_channel_stage, make_waveform_spec, make_waveforms, write_audio

from emergent import (
    ConfigError,
    DataError,
    DataLeakError,
    UnknownNameError,
)
from emergent.migrations.defaults import FORMAT_1_DEFAULTS

PHASES = ("train", "validation", "test")


def create_noise(directory="noise", phase="train", seed=0, trained_on=None, **settings):
    setup = {"paths": {"noise": str(directory)}, "phase": phase, "seed": seed, "trained_on": trained_on or {}}
    return create_channel_stage({"type": "noise", **settings}, make_waveform_spec(), **setup)


def make_noise(seed, seconds=0.25):
    """Return coloured noise that is independent for each seed."""
    return 0.05 * lfilter([1], [1, -0.8], np.random.default_rng(seed).standard_normal(int(16_000 * seconds)))


def write_recordings(directory, names, first_seed=0):
    for seed, name in enumerate(names, first_seed):
        write_audio(Path(directory, name), make_noise(seed))


def measure_snr(before, after, spans):
    return [
        10 * float((clean[:n].square().sum() / (noisy - clean)[:n].square().sum()).log10())
        for clean, noisy, n in zip(before.data, after.data, spans)
    ]


def test_snr_is_exact_over_utterance_with_mostly_silent_clips():
    for seed in range(4):
        write_audio(Path(f"noise/{seed}.wav"), np.r_[np.zeros(60_000), make_noise(seed, 0.2)])
    spans = torch.linspace(500, 8000, 30).long()
    clean = make_waveforms(30)
    clean = clean.with_data(clean.data * (torch.arange(8000) < spans[:, None]), spoken=spans)
    assert measure_snr(clean, create_noise(snr_db=-3)(clean), spans) == pytest.approx([-3] * 30, abs=1e-3)
    ranged = create_noise(snr_db=[0, 20])(clean)
    assert measure_snr(clean, ranged, spans) == pytest.approx(ranged.notes["snr_db"].tolist(), abs=1e-3)
    assert 0 <= ranged.notes["snr_db"].min() < 5 < 15 < ranged.notes["snr_db"].max() <= 20


def test_noise_covers_window_of_empty_message():
    silent = make_waveforms(2).with_data(torch.zeros(2, 8000), spoken=torch.tensor([0, 0]))
    assert create_channel_stage("noise", make_waveform_spec())(silent).data.view(2, 8, -1).std(2).min() > 1e-4


def get_names_by_phase(directory, **settings):
    return [{clip.name for clip in create_noise(directory, phase, **settings).clips} for phase in PHASES]


def test_splits_are_disjoint_deterministic_and_keep_takes_together():
    write_recordings("noise", [f"kind {source % 3}/1-{source}-{take}.flac" for source in range(20) for take in "AB"])
    splits = get_names_by_phase("noise")
    assert [len(split) for split in splits] == [28, 4, 8]
    assert [len({name[:-6] for name in split}) for split in splits] == [14, 2, 4]
    assert len(set().union(*splits)) == 40
    assert splits == get_names_by_phase("noise", seed=5)
    train, validation, test = get_names_by_phase("noise", test=["kind 0"])
    assert {name[:6] for name in test} == {"kind 0"}
    assert {name[:6] for name in train | validation} == {"kind 1", "kind 2"}
    with pytest.raises(ConfigError) as raised:
        create_noise(train=["*-A.flac"], test=["*-B.flac"])
    assert raised.value.full_key == "test"
    with pytest.raises(UnknownNameError, match="kind 9") as raised:
        create_noise(test=["kind 9/*"])
    assert raised.value.full_key == "test"


@pytest.mark.slow
def test_real_recordings_are_split_by_source(real_data):
    sources = [
        {Path(name).stem.rsplit("-", 1)[0] for name in split} for split in get_names_by_phase(real_data / "noise")
    ]
    assert sum(map(len, sources)) == len(set().union(*sources)) > 150


def test_single_recording_is_split_in_time():
    write_audio(Path("noise/only.wav"), seconds=10)
    spans = [(clip.start, clip.start + clip.length) for phase in PHASES for clip in create_noise(phase=phase).clips]
    assert spans == [(0, 112_000), (112_000, 128_000), (128_000, 160_000)]


def test_literal_file_name_is_not_a_glob_pattern():
    write_recordings("noise", ["take [1].wav", "take 1.wav", "Deep/take 2.wav", "deep/er/take 3.wav", "other.wav"])
    assert get_names_by_phase("noise", test=["Take [1].wav"])[2] == {"take [1].wav"}
    assert get_names_by_phase("noise", test=["d??p/"])[2] == {"Deep/take 2.wav", "deep/er/take 3.wav"}


def test_mixed_formats_and_sample_rates_are_loaded():
    files = {"A.WAV": 8000, "deep/er/ b, é.flac": 96_000, "c.ogg": 44_100, "short.wav": 22_050}
    for name, rate in files.items():
        tone = np.sin(2 * np.pi * 1000 * np.arange(rate // (50 if "short" in name else 1)) / rate)
        write_audio(Path("noise", name), 0.3 * np.c_[tone, tone], rate)
    write_audio(Path("noise/silent.wav"), np.zeros(100))
    write_audio(Path("noise/empty.wav"), np.zeros(0))
    for name in ("._A.WAV", "README.txt"):
        Path("noise", name).write_text("no sound")
    assert set().union(*get_names_by_phase("noise", divide_by="names")) == set(files)
    assert "2 silent" in create_noise(divide_by="names").provenance["noise, divided"]
    for phase in PHASES:
        added = create_noise(phase=phase, divide_by="names")(make_waveforms(8)).data - make_waveforms(8).data
        assert torch.fft.rfft(added).abs().argmax(1).tolist() == [500] * 8  # 1,000 Hz at 16 kHz.


def test_invalid_directory_raises_data_error():
    Path("noise").mkdir()
    with pytest.raises(DataError, match="noise"):
        create_noise()
    write_audio(Path("noise/quiet.wav"), np.zeros(100))
    with pytest.raises(DataError, match="noise"):
        create_noise()
    Path("noise/broken.wav").write_text("RIFF")
    with pytest.raises(DataError, match=r"broken\.wav"):
        create_noise()


@pytest.mark.slow
def test_corpus_is_not_loaded_into_memory():
    for name in "abc":
        write_audio(Path(f"noise/{name}.wav"), seconds=400)
    create_noise("")
    tracemalloc.start()
    create_noise()(make_waveforms())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * 16_000 * 2  # Less than one of the files.


def get_indices_by_phase(directory, **settings):
    """Return the recording indices of each phase, for files named INDEXx*."""
    return [
        {int(Path(name).name.split("x")[0]) for name in split} for split in get_names_by_phase(directory, **settings)
    ]


def assert_disjoint(splits):
    assert all(splits)
    assert sum(map(len, splits)) == len(set().union(*splits))


DUPLICATE_TRANSFORMS = {
    "same.wav": lambda samples: (samples, 16_000),
    "quiet and inverted.flac": lambda samples: (-0.03 * samples, 16_000),
    "telephone.aiff": lambda samples: (resample_poly(samples, 1, 2), 8000),
    "lossy.mp3": lambda samples: (resample_poly(samples, 441, 160), 44_100),
    "lossy.ogg": lambda samples: (samples, 16_000),
    "overlapping.wav": lambda samples: (np.r_[samples[7013:], make_noise(int(abs(samples[0]) * 1e9), 1)], 16_000),
}


@pytest.mark.parametrize("kind", DUPLICATE_TRANSFORMS)
def test_duplicates_and_overlapping_slices_share_a_split(kind):
    for index in range(10):
        write_audio(Path(f"noise/{index}x.wav"), make_noise(index, 1))
        write_audio(Path(f"noise/other/{index}x {kind}"), *DUPLICATE_TRANSFORMS[kind](make_noise(index, 1)))
    splits = get_indices_by_phase("noise")
    assert_disjoint(splits)
    assert [len(split) for split in splits] == [7, 1, 2]
    train, _, test = get_indices_by_phase("noise", divide_by="names")
    assert train & test


def write_opus_copy(path, samples):
    """Write an Opus file at about 12 kbit/s."""
    write_audio(Path(path), samples, format="OGG", subtype="OPUS", compression_level=0.975)


def test_low_bitrate_copies_share_the_split_of_their_recording():
    for index in range(10):
        write_audio(Path(f"noise/{index}x.wav"), make_noise(index, 1.5))
        write_opus_copy(f"noise/{index}x copy.opus", make_noise(index, 1.5)[777:])
    splits = get_indices_by_phase("noise")
    assert_disjoint(splits)
    assert [len(split) for split in splits] == [7, 1, 2]
    train, _, test = get_indices_by_phase("noise", lossy_copies=False)
    assert train & test


def test_rare_low_bitrate_copy_is_excluded_without_changing_training_split():
    write_recordings("noise", [f"{index}.wav" for index in range(49)])
    write_audio(Path("noise/49.wav"), make_noise(49, 2))
    write_opus_copy("noise/copy.opus", make_noise(49, 2))
    settings = {"test": ["copy.opus", "0.wav"], "train": ["[1-9]*"]}
    train, validation, test = get_names_by_phase("noise", lossy_copies=False, **settings)
    assert "49.wav" in train
    assert test == {"copy.opus", "0.wav"}
    assert get_names_by_phase("noise", **settings) == [train, validation, {"0.wav"}]
    trained_on = create_noise(**settings).trains_on
    assert get_names_by_phase("noise", trained_on=trained_on, **settings)[1:] == [validation, {"0.wav"}]


def test_low_bitrate_copies_of_trained_clips_are_not_held_out_in_another_corpus():
    for index in range(10):
        write_audio(Path(f"first/{index}x.wav"), make_noise(index, 1.5))
        write_opus_copy(f"second/{index}x copy.opus", make_noise(index, 1.5))
    trained, trained_on = get_indices_by_phase("first")[0], create_noise("first").trains_on
    names = [f"{index}x copy.opus" for index in range(1, 10)]
    held_out = create_noise("second", "test", trained_on=trained_on, test=names).clips
    assert {int(clip.name.split("x")[0]) for clip in held_out} == set(range(1, 10)) - trained


def test_similar_pitch_glides_are_not_duplicates():
    time = np.arange(4000) / 16_000
    for index in range(20):
        phase = 2 * np.pi * np.cumsum(120 + index / 2 - (40 + 15 * (index % 7)) * time) / 16_000
        voice = sum(np.sin(k * phase + index * k**2) / k for k in range(1, 30)) * np.hanning(4000)
        write_audio(Path(f"noise/{index}x.wav"), 0.1 * voice + 0.05 * make_noise(index))
    assert get_names_by_phase("noise") == get_names_by_phase("noise", divide_by="names")


@pytest.mark.parametrize(
    "name", ["fold{1}/10003{0}-3-0-{1}.wav", "park-lyon-1{0}-40{1}-a.wav", "walk{0}_part{1}.wav", "hall{0}/ch0{1}.wav"]
)
def test_slices_are_grouped_by_file_name(name):
    sources = {name.format(source, piece): source for source in range(10) for piece in range(4)}
    write_recordings("noise", sources)
    splits = [{sources[name] for name in split} for split in get_names_by_phase("noise")]
    assert_disjoint(splits)
    assert [len(split) for split in splits] == [7, 1, 2]


@pytest.mark.parametrize(
    "directories",
    [
        ("train", "val", "test"),
        ("a/TRAINING", "a/Dev", "a/Eval"),
        ("noise_train", "noise_valid", "noise_test/train"),
        ("clotho_audio_development/development", "clotho_audio_validation/validation", "clotho_audio_evaluation"),
    ],
)
def test_directory_names_assign_splits(directories):
    names = [{f"{directory}/{index}.wav" for index in range(4)} for directory in directories]
    write_recordings("noise", sorted(set().union(*names)))
    assert get_names_by_phase("noise") == names
    write_audio(Path("noise", directories[0], "copy.wav"), soundfile.read(Path("noise", directories[2], "0.wav"))[0])
    assert get_names_by_phase("noise") == names
    assert "1 unused" in create_noise().provenance["noise, divided"]


def test_train_station_is_not_a_split_directory():
    write_recordings("noise", [f"{scene}/{index}.wav" for scene in ("train_station", "park") for index in range(10)])
    assert get_names_by_phase("noise") == get_names_by_phase("noise", divide_by="names")


def test_single_looped_recording_raises_data_leak_error():
    write_audio(Path("noise/loop.wav"), np.tile(make_noise(0, 0.5), 10))
    with pytest.raises(DataLeakError, match=r"data\.noise"):
        create_noise(phase="test")


def test_renamed_training_clips_are_not_held_out():
    write_recordings("first", [f"{index}x.wav" for index in range(30)])
    trained, identifiers = get_indices_by_phase("first")[0], create_noise("first").trains_on
    assert get_names_by_phase("first", trained_on=identifiers) == get_names_by_phase("first")
    for index in range(30):
        write_audio(Path(f"second/{index}x again.flac"), 0.5 * make_noise(index)[101:])
    assert get_indices_by_phase("second")[2] & trained
    _, validation, test = get_indices_by_phase("second", trained_on=identifiers)
    assert_disjoint([trained, validation, test])
    assert len(test) == 6
    with pytest.raises(DataLeakError, match=r"data\.noise"):
        create_noise("second", "test", trained_on=identifiers, test=[f"{min(trained)}x again.flac"])


def test_sibling_slices_are_not_held_out_and_time_split_is_stable():
    write_recordings("first", [f"10{source}-1-0-0.wav" for source in range(10)])
    write_recordings("second", [f"10{source}-1-0-1.wav" for source in range(10)], 10)
    first = create_noise("first")
    held_out = set().union(*get_names_by_phase("second", trained_on=first.trains_on)[1:])
    assert_disjoint([{clip.name[:3] for clip in first.clips}, {name[:3] for name in held_out}])
    write_audio(Path("lone/1-5-A.wav"), make_noise(0, 5))
    assert (
        create_noise("lone", "test", trained_on=create_noise("lone").trains_on).clips
        == create_noise("lone", "test").clips
    )


def test_cache_is_keyed_by_relative_paths():
    write_recordings("noise/street", ["a.wav", "b.wav", "c.wav"])
    create_noise(Path("noise/street").resolve())
    assert set().union(*get_names_by_phase(Path("noise").resolve())) == {f"street/{name}.wav" for name in "abc"}


def test_supported_formats_are_read_and_others_rejected():
    write_recordings("noise", ["a.wav", "b.mp3", "c.AIFF", "d.caf", "e.flac", "f.ogg"])
    write_audio(Path("noise/g.opus"), make_noise(9), format="OGG", subtype="OPUS")
    assert create_noise().provenance["noise"].startswith("7 recorded clips")
    Path("noise/h.m4a").write_text("sound")
    with pytest.raises(DataError, match=r"h\.m4a") as raised:
        create_noise()
    assert raised.value.full_key == "extensions"
    assert create_noise(**FORMAT_1_DEFAULTS["channel", "noise"]).provenance["noise"].startswith("3 recorded clips")


def test_ineffective_settings_are_marked_ignored():
    write_recordings("noise", ["a_1.wav", "a_2.wav", "b_1.wav", "c_1.wav"])
    assert not create_noise(takes="(.)_").ignored
    assert set(create_noise(takes="._").ignored) == {"takes"}
    assert ".wav" in create_noise(takes="(.)-").ignored["takes"]
    assert set(create_noise("").ignored) == {"extensions", "divide_by", "lossy_copies"}
