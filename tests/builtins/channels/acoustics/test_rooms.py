from pathlib import Path

import netCDF4
import numpy as np
import pytest
import scipy.io
from scipy.signal import resample_poly
from tiny import create_channel_stage, make_waveform_spec, make_waveforms, write_audio

from emergent import (
    ConfigError,
    DataError,
    DataLeakError,
    UnknownNameError,
)
from emergent.migrations.defaults import FORMAT_1_DEFAULTS
from emergent_builtins.datasets.audio.simulated_rooms import ROOMS, load_simulated_responses


def create_room(directory="", phase="train", trained_on=None, **settings):
    setup = {"paths": {"rooms": str(directory)}, "phase": phase, "trained_on": trained_on or {}}
    return create_channel_stage({"type": "room", **settings}, make_waveform_spec(), **setup)


def make_response(seed):
    return np.r_[0.9, 0.1 * np.random.default_rng(seed).standard_normal(3000) * np.exp(-np.arange(3000) / 800)]


def write_rooms(names, directory="rooms"):
    for seed, name in enumerate(names):
        write_audio(Path(directory, name), make_response(seed))


def get_rooms_by_phase(directory="rooms", **settings):
    phases = ("train", "validation", "test")
    return [{response.room for response in create_room(directory, phase, **settings).responses} for phase in phases]


def get_positions(stage):
    return {(response.room, response.position) for response in stage.responses}


def measure_t30(samples):
    decay = 10 * np.log10(np.cumsum(samples[::-1].astype(float) ** 2)[::-1] + 1e-30)
    fitted = np.flatnonzero((decay < -5) & (decay > -35))
    return -60 / np.polyfit(fitted / 16_000, decay[fitted], 1)[0]


def test_simulated_rooms_match_air_reverberation_times():
    for name, model in ROOMS.items():
        times = [measure_t30(response.samples) for response in load_simulated_responses() if response.room == name]
        assert np.mean(times) == pytest.approx(model.rt60_s, rel=0.15)


def test_air_is_normalized_and_split_as_in_paper(real_data):
    train, validation, test = (create_room(real_data / "air", phase) for phase in ("train", "validation", "test"))
    assert [len(stage.responses) for stage in (train, validation, test)] == [36, 12, 50]
    assert {name for name, _ in get_positions(validation)} == {"booth", "lecture", "office"}
    assert {name for name, _ in get_positions(test)} == {"meeting", "stairway"}
    assert not get_positions(train) & get_positions(validation)
    assert [float(np.square(r.samples).sum()) for r in test.responses] == pytest.approx([1] * 50, abs=1e-4)


def test_air_file_names_give_room_and_position():
    Path("air").mkdir()
    names = (
        "binaural_aula_carolina_1_1_3_90_3",
        "binaural_booth_0_1_2",
        "phone_BT_office_hhp_0",
        "phone_kitchen_hfrp_1",
    )
    for seed, name in enumerate(names):
        scipy.io.savemat(f"air/air_{name}.mat", {"h_air": make_response(seed)[None], "air_info": {"fs": 48_000}})
    write_audio(Path("air/air_type1_air_phone_stairway1_hfrp.wav"), make_response(9))
    write_audio(Path("air/air_type1_air_binaural_office_0_1.wav"), seconds=0.01, channels=2)
    stages = [create_room("air", phase) for phase in ("train", "test")]
    assert get_positions(stages[0]) | get_positions(stages[1]) == {
        ("aula_carolina", "003"),
        ("booth", "002"),
        ("office", "001"),
    }
    assert "stairway1" in stages[0].provenance["rooms, divided"].partition("files left out")[2]


def test_subdirectories_are_rooms_and_test_rooms_are_conditions():
    for name, rate in [
        ("cave/1.wav", 48_000),
        ("cave/2.FLAC", 8000),
        ("hall/x.wav", 44_100),
        ("yard/a/b.wav", 16_000),
    ]:
        write_audio(Path("rooms", name), np.r_[np.zeros(rate), make_response(rate)], rate)
    assert list(create_room("rooms").conditions()) == ["train_rooms", "yard"]
    assert list(create_room("rooms", test=["cave", "hall"]).conditions()) == ["train_rooms", "cave", "hall"]
    output = create_room("rooms")(make_waveforms(200))
    assert output.notes["room"].count("cave") == pytest.approx(100, abs=25)
    assert output.data.std(1).min() > 0.05  # The second of silence before the impulse is trimmed.
    with pytest.raises(UnknownNameError, match="'cave'") as raised:
        create_room("rooms", train=["cav"])
    assert raised.value.full_key == "train"
    with pytest.raises(ConfigError, match="'cave'") as raised:
        create_room("rooms", train=["cave"], test=["cave"])
    assert raised.value.full_key == "test"


def test_invalid_directory_raises_data_error():
    Path("rooms").mkdir()
    with pytest.raises(DataError, match="rooms"):
        create_room("rooms")
    Path("rooms/air_binaural_booth_0_0_1.mat").write_text("broken")
    with pytest.raises(DataError, match="booth_0_0_1"):
        create_room("rooms")


@pytest.mark.parametrize("pattern", ["{}_{}.wav", "{}{}.wav", "{} ({}).wav", "{}-pos{}-left.wav", "{}_1.{}m.wav"])
def test_position_suffixes_are_grouped_into_one_room(pattern):
    write_rooms([pattern.format(name, index) for name in ("big hall", "kitchen") for index in (1, 2, 3)])
    assert get_rooms_by_phase() == [{"big hall"}, {"big hall"}, {"kitchen"}]
    assert len(create_room("rooms", **FORMAT_1_DEFAULTS["channel", "room"]).rooms["train"]) == 4


@pytest.mark.parametrize("names", [["hall.wav", "kitchen_door.wav", "kitchen_sink.wav"], ["room1.wav", "room2.wav"]])
def test_ambiguous_file_names_raise_data_error(names):
    write_rooms(names)
    with pytest.raises(DataError, match=r"(kitchen_door|room1)\.wav"):
        create_room("rooms")


def test_directory_names_assign_splits():
    write_rooms(["Test/a/1.wav", "Test/b_1.wav", "train/c/1.wav", "train/c/2.wav", "train/z/1.wav", "dev/d/1.wav"])
    assert get_rooms_by_phase() == [{"c", "z"}, {"d"}, {"a", "b"}]
    assert len(create_room("rooms").responses) == 3
    write_audio(Path("rooms/train/a/2.wav"), make_response(9))
    with pytest.raises(DataLeakError, match="'a'"):
        create_room("rooms")


def test_rooms_with_duplicate_response_share_a_split():
    write_rooms(["a/1.wav", "a/2.wav", "b/1.wav", "c/1.wav", "z/1.wav"])
    write_audio(Path("rooms/z/copy.flac"), 0.2 * resample_poly(np.r_[np.zeros(77), make_response(0)], 3, 1), 48_000)
    train, _, test = get_rooms_by_phase()
    assert (train, test) == ({"b", "c"}, {"a", "z"})
    assert create_room("rooms", test=["z"]).rooms["unused"] == ["a"]
    with pytest.raises(DataLeakError, match=r"'z'.*'a'") as raised:
        create_room("rooms", train=["a"], test=["z"])
    assert raised.value.full_key == "test"


def test_validation_excludes_training_responses():
    write_rooms(["a/1.wav", "a/2.wav", "a/3.wav", "lone/1.wav", "z/1.wav"])
    write_audio(Path("rooms/a/2.wav"), make_response(0) / 2)
    train, validation = (create_room("rooms", phase).responses for phase in ("train", "validation"))
    assert [response.room for response in validation] == ["a", "lone"]
    assert max(abs(a.samples[100:] @ b.samples[100:]) for a in train for b in validation) < 0.3
    assert measure_t30(validation[1].samples) == pytest.approx(measure_t30(train[-1].samples))


def test_additional_rooms_are_not_trained_on_by_default():
    write_rooms([f"{name}/1.wav" for name in [*ROOMS, "aula_carolina", "my_lab"]])
    train, _, test = get_rooms_by_phase()
    assert (train, test) == ({"booth", "lecture", "office"}, {"meeting", "stairway", "my_lab"})
    assert "unused: aula_carolina" in create_room("rooms").provenance["rooms, divided"]
    assert get_rooms_by_phase(test=["meeting", "stairway"])[0] == train
    with pytest.raises(DataLeakError, match="'meeting'") as raised:
        create_room("rooms", use=["meeting"])
    assert raised.value.full_key == "use"


def test_condition_names_avoid_collisions():
    names = ["clean", "clean_room", "train_rooms", "v1.2"]
    write_rooms([f"{name}/1.wav" for name in ["attic", *names]])
    conditions = create_room("rooms", test=names).conditions()
    assert {name: settings["use"] for name, settings in conditions.items()} == {
        "train_rooms": "train",
        "clean_room_room": ["clean"],
        "clean_room": ["clean_room"],
        "train_rooms_room": ["train_rooms"],
        "v1_2": ["v1.2"],
    }


def test_provenance_depends_on_grouping_and_not_on_path():
    for directory in ("rooms", "moved"):
        write_rooms(["a/1.wav", "a/2.wav", "b/3.wav", "c/4.wav"], directory)
    write_rooms(["a/1.wav", "b/2.wav", "b/3.wav", "c/4.wav"], "regrouped")
    assert create_room("rooms").provenance == create_room("moved").provenance != create_room("regrouped").provenance


def test_renamed_training_rooms_are_not_held_out():
    write_rooms(["a/1.wav", "a/2.wav", "b/1.wav", "b/2.wav", "c/1.wav", "c/2.wav"])
    write_rooms(["z/2.wav", "z/1.wav", "y/2.wav", "y/1.wav", "x/2.wav", "x/1.wav"], "renamed")
    first = create_room("rooms")
    identifiers = first.trains_on
    for phase in ("train", "validation", "test"):
        assert get_positions(create_room("rooms", phase, identifiers)) == get_positions(create_room("rooms", phase))
        assert get_positions(create_room("", phase, create_room().trains_on)) == get_positions(create_room("", phase))
    assert get_rooms_by_phase("renamed")[2] == {"z"}
    assert get_rooms_by_phase("renamed", trained_on=identifiers)[2] == {"x"}
    assert get_positions(create_room("renamed", "validation", identifiers)) == {("y", "y/1.wav"), ("z", "z/1.wav")}
    with pytest.raises(DataLeakError, match="'z'") as raised:
        create_room("renamed", "test", identifiers, test=["z"])
    assert raised.value.full_key == "test"
    with pytest.raises(DataLeakError, match="'booth'") as raised:
        create_room("", "test", create_room().trains_on, test=["booth"])
    assert raised.value.full_key == "test"


@pytest.mark.parametrize("pattern", ["RIR-{}.wav", "ir_{}_s1r2.wav", "my_lab_{}_mic2.wav"])
def test_common_prefix_is_not_part_of_the_room_name(pattern):
    write_rooms([pattern.format(name) for name in ("barn", "crypt", "gym")])
    assert set.union(*get_rooms_by_phase()) == {"barn", "crypt", "gym"}


def write_sofa(path, responses, dimensions="MRN", rate=16_000, variable="Data.IR"):
    Path(path).parent.mkdir(exist_ok=True)
    with netCDF4.Dataset(path, "w") as dataset:
        for name, size in {**dict(zip(dimensions, responses.shape)), "I": 1}.items():
            dataset.createDimension(name, size)
        dataset.createVariable(variable, "f8", tuple(dimensions), compression="zlib")[:] = responses
        dataset.createVariable("Data.SamplingRate", "f8", ("I",))[:] = rate


@pytest.mark.parametrize("dimensions", ["MRN", "MRNE"])
def test_sofa_measurements_are_positions_with_the_samples_of_equal_wav_files(dimensions):
    responses = np.array([make_response(seed) for seed in range(12)]).reshape(2, 3, 2, -1)
    for name, room_responses in zip(["barn", "gym"], responses):
        write_sofa(f"rooms/{name}.sofa", room_responses[..., None] if "E" in dimensions else room_responses, dimensions)
    train, validation, test = (create_room("rooms", phase) for phase in ("train", "validation", "test"))
    assert [len(get_positions(stage)) for stage in (train, validation, test)] == [2, 1, 3]
    expected = responses[1].reshape(6, -1) / np.linalg.norm(responses[1].reshape(6, -1), axis=1, keepdims=True)
    np.testing.assert_allclose([response.samples for response in test.responses], expected, atol=1e-6)


@pytest.mark.parametrize("settings", [{"variable": "Data.Real"}, {"rate": 0}, None])
def test_sofa_file_without_usable_responses_is_rejected(settings):
    write_sofa("rooms/barn.sofa", make_response(0)[None, None], **settings or {})
    if settings is None:
        Path("rooms/barn.sofa").write_text("broken")
    with pytest.raises(DataError, match=r"barn\.sofa"):
        create_room("rooms")
