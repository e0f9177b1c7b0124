"""Reading images from files and arrays, and assigning their duplicates to splits."""

import gzip
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from pictures import create_image_game, get_attribute_values, get_observed_pixels, make_photos, save_image
from PIL import Image, ImageDraw, ImageOps

from emergent import ConfigError, DataError
from emergent.migrations.defaults import FORMAT_2_DEFAULTS
from emergent_builtins.datasets.images import cached_rows, stored_arrays


def test_image_formats_decode_to_expected_pixels():
    colour = make_photos(8)
    grey = colour[..., 0]
    exif = Image.Exif()
    exif[0x0112] = 6  # The orientation tag: rotate clockwise for display.
    save_image("data/0.PNG", colour[0])
    save_image("data/1.bmp", grey[1])
    save_image("data/2.png", np.rot90(colour[2]), exif=exif)
    save_image("data/3.png", grey[3].astype(np.uint16) * 257)
    save_image("data/4.tiff", colour[4].repeat(3, 0).repeat(2, 1))
    is_transparent = np.arange(16)[:, None, None] < 5
    save_image(
        "data/5.png", np.dstack([colour[5], np.broadcast_to(255 * ~is_transparent, (16, 16, 1)).astype(np.uint8)])
    )
    save_image("data/6.JPG", Image.fromarray(colour[6]).convert("CMYK"), quality=100)
    save_image("data/7.gif", colour[7])
    for ignored_file in ("Thumbs.db", "notes.txt", "._0.PNG", ".cache/a.png", "__MACOSX/0.png", "png"):
        Path("data", ignored_file).parent.mkdir(exist_ok=True)
        Path("data", ignored_file).write_text("not an image")
    expected = colour.copy()
    expected[[1, 3]], expected[5] = grey[[1, 3], ..., None], np.where(is_transparent, 128, colour[5])
    errors = np.abs(get_observed_pixels(create_image_game("data", size=16, split="all")) - expected).mean((1, 2, 3))
    assert errors[[0, 1, 2, 3, 5]].tolist() == [0] * 5
    assert errors.max() < 2


RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def write_tiff(path, samples, bits, photometric):
    """Write an uncompressed little-endian TIFF, at depths that Pillow cannot write."""
    height, width = samples.shape[:2]
    data = samples.astype("<u2" if bits == 16 else np.uint8).tobytes()
    if bits == 12:
        data = np.packbits(np.unpackbits(samples.astype(">u2").reshape(-1, 1).view(np.uint8), 1)[:, 4:]).tobytes()
    tags = {256: width, 257: height, 258: bits, 262: photometric, 273: 8, 277: samples[0, 0].size, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(
        struct.pack("<2sHI", b"II", 42, 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)
    )


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("extension", ["png", "tiff", "pgm"])
def test_16_bit_files_share_the_scale_of_their_significant_bits(bit_depth, extension):
    expected = np.stack([RAMP / 5, RAMP])
    for index, levels in enumerate(expected):
        save_image(f"data/{index}.{extension}", (levels * (2**bit_depth - 1)).round().astype(np.uint16))
    assert np.abs(get_observed_pixels(create_image_game("data", split="all"))[..., 0] - 255 * expected).max() < 1


def test_bit_depth_overrides_the_brightest_sample():
    samples = (RAMP * 4095).round().astype(np.uint16)
    save_image("data/0.png", samples)
    save_image("data/1.png", samples.T)
    assert get_observed_pixels(create_image_game("data", split="all")).max() == 255
    assert (
        get_observed_pixels(create_image_game("data", split="all", **FORMAT_2_DEFAULTS["game", "images"])).max() == 16
    )
    save_image("data/saturated.png", np.full((16, 16), 65535, np.uint16))
    assert np.array_equal(
        get_observed_pixels(create_image_game("data", split="all", bit_depth=12))[0, ..., 0], (255 * RAMP).round()
    )


@pytest.mark.parametrize(("bits", "photometric"), [(12, 1), (16, 0), (16, 1)])
def test_wide_tiff_matches_8_bit_tiff_read_by_pillow(bits, photometric):
    for index, levels in enumerate([RAMP, RAMP.T]):
        write_tiff(f"wide/{index}.tif", (levels * (2**bits - 1)).round(), bits, photometric)
        write_tiff(f"narrow/{index}.tif", (levels * 255).round(), 8, photometric)
    expected = np.stack([Image.open(f"narrow/{index}.tif").convert("L") for index in range(2)])
    assert np.array_equal(get_observed_pixels(create_image_game("wide", split="all"))[..., 0], expected)


def test_12_bit_colour_in_16_bit_files_is_rejected():
    for index, pixels in enumerate(make_photos(2).astype(np.uint16)):
        write_tiff(f"dark/{index}.tif", pixels * 16, 16, 2)
        write_tiff(f"full/{index}.tif", pixels * 257, 16, 2)
    assert np.array_equal(get_observed_pixels(create_image_game("full", split="all")), make_photos(2))
    with pytest.raises(DataError, match=r"dark/0\.tif .*12 bits"):
        create_image_game("dark", split="all")


@pytest.mark.parametrize("byte_count", [0, 20, 200])
def test_corrupt_image_error_names_file(byte_count):
    for index, pixels in enumerate(make_photos(3)):
        save_image(f"data/cat/{index}.png", pixels)
    corrupt_file = Path("data/cat/1.png")
    corrupt_file.write_bytes(corrupt_file.read_bytes()[:byte_count])
    with pytest.raises(DataError, match=r"data/cat/1\.png"):
        create_image_game("data", split="all")


@pytest.mark.parametrize(
    ("directories", "labels", "test_prefix"),
    [
        (["cat", "owl"], ["cat", "owl"], None),
        (["images/bus", "images/train"], ["bus", "train"], None),
        (["pets/cat", "wild/cat", "."], ["(none)", "pets/cat", "wild/cat"], None),
        (["Train/bus", "Train/train", "test/train"], ["bus", "train"], "test/"),
        (["cat/training", "owl/training", "cat/testing"], ["cat", "owl"], "cat/testing/"),
        (["bus", "car", "bullet_train", "test_tube"], ["bullet_train", "bus", "car", "test_tube"], None),
        (["seg_train/seg_train/a", "seg_test/seg_test/a", "seg_test/seg_test/b"], ["a", "b"], "seg_test/"),
        (["train", "test"], None, "test/"),
    ],
)
def test_subdirectories_are_labels_or_splits(directories, labels, test_prefix):
    for index, pixels in enumerate(make_photos(10 * len(directories), 8)):
        save_image(f"data/{directories[index // 10]}/{index}.png", pixels)
    game = create_image_game("data", validation=0)
    assert game.attributes.get("label") == labels
    if test_prefix:
        assert get_attribute_values(game, "test") == [
            name for name in game.attributes["image"] if name.startswith(test_prefix)
        ]
    if labels:
        assert all(
            label in name or "/" not in name
            for name, label in zip(get_attribute_values(game, "all"), get_attribute_values(game, "all", "label"))
        )


def test_duplicates_of_training_images_are_not_in_test_split():
    originals = make_photos(24, 32)
    for index, pixels in enumerate(originals):
        save_image(f"data/{'train' if index < 20 else 'test'}/{index}.png", pixels)
    save_image("data/test/same.bmp", originals[0])
    save_image("data/test/lossy.jpg", originals[1])
    save_image("data/test/larger.png", Image.fromarray(originals[2]).resize((90, 70)))
    assert get_attribute_values(create_image_game("data"), "test") == [f"test/{index}.png" for index in range(20, 24)]
    assert len(create_image_game("data", repeats="exact").splits["test"]) == 6


@pytest.mark.parametrize("flip", [ImageOps.mirror, ImageOps.flip])
@pytest.mark.parametrize(("extension", "side"), [("png", 32), ("jpg", 50)])
def test_flipped_image_shares_split_of_original(flip, extension, side):
    for index, pixels in enumerate(make_photos(30, 32)):
        save_image(f"data/{index:02}.png", pixels)
        save_image(f"data/{index:02}_flipped.{extension}", flip(Image.fromarray(pixels)).resize((side, side)))

    def get_originals(**settings):
        game = create_image_game("data", **settings)
        return [{name[:2] for name in get_attribute_values(game, split)} for split in ("train", "validation", "test")]

    assert list(map(len, get_originals())) == [24, 3, 3]
    assert create_image_game("data").get_split_size("all") == 60
    train, _, test = get_originals(mirrored_copies=False)
    assert train & test


def test_near_duplicates_are_kept_and_share_split():
    for caption in range(100, 200):
        image = Image.new("L", (64, 64), 255)
        ImageDraw.Draw(image).text((20, 25), str(caption), fill=0)
        save_image(f"data/{caption}.png", image)
        save_image(f"data/{caption}.jpg", image)
    game = create_image_game("data")
    captions = {
        split: [name[:3] for name in get_attribute_values(game, split)] for split in ("train", "validation", "test")
    }
    assert [len(texts) for texts in captions.values()] == [160, 20, 20]
    assert [len(set(texts)) for texts in captions.values()] == [80, 10, 10]


def test_duplicate_of_training_image_is_excluded_from_unseen():
    images = make_photos(12, 32)
    for index, pixels in enumerate(images):
        save_image(f"data/{'ab'[index // 8]}/{index}.png", pixels)
    save_image("data/b/copy.jpg", images[0])
    game = create_image_game("data", split="all", unseen_classes=["b"])
    assert set(get_attribute_values(game, "unseen")) == {f"b/{index}.png" for index in range(8, 12)}


def test_provenance_and_splits_are_independent_of_size():
    images = make_photos(40, 64)
    images[1] = images[0]
    images[1, 5, 5] ^= 1
    np.save("images.npy", images)
    small, large = create_image_game("images.npy", size=8), create_image_game("images.npy", size=64)
    assert small.provenance == large.provenance
    assert get_attribute_values(small, "test") == get_attribute_values(large, "test")
    assert small.get_split_size("all") == 40


@pytest.mark.parametrize("train_type", [np.uint8, np.float64])
@pytest.mark.parametrize("transform", [lambda images: images / 255, lambda images: images / 127.5 - 1])
def test_value_range_is_inferred_per_array(train_type, transform):
    images = make_photos(9)
    np.savez("data.npz", x_train=images[:6].astype(train_type), x_test=transform(images[6:]))
    assert np.array_equal(get_observed_pixels(create_image_game("data.npz", validation=0)), images)


def test_images_that_differ_in_detail_are_not_duplicates():
    images = np.zeros((7, 32, 32, 3), np.uint8)
    images[0, ::2], images[1, :, ::2] = 255, 255  # Stripes.
    images[2:4, :16], images[3, 20:22, 20:22] = 200, 255  # A dot.
    images[4, ..., 0], images[5, ..., 1] = 200, 102  # Equally bright.
    np.save("images.npy", images)
    assert create_image_game("images.npy", split="all").provenance["images"].startswith("7 images (")


@pytest.mark.parametrize(
    "transform",
    [
        lambda images: images,
        lambda images: images.transpose(0, 3, 1, 2),
        np.asfortranarray,
        lambda images: images / 255,
        lambda images: images.astype(">i4"),
        lambda images: (images / 127.5 - 1).astype(np.float32),
        lambda images: np.concatenate([images, np.full_like(images[..., :1], 255)], 3),
    ],
)
@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_array_layout_and_scale_do_not_change_pixels(transform, write, monkeypatch):
    monkeypatch.setattr(stored_arrays, "BLOCK_BYTES", 2000)
    images, labels = make_photos(9), np.arange(9) % 3
    write(
        "data.npz",
        x_test=transform(images[6:]),
        y_test=labels[6:] * 1.0,
        X_train=transform(images[:6]),
        y_train=np.eye(3)[labels[:6]],
    )
    game = create_image_game("data.npz", validation=0)
    assert np.array_equal(get_observed_pixels(game), images)
    assert get_attribute_values(game, "all", "label") == list(map(str, labels))
    assert get_attribute_values(game, "test") == ["6", "7", "8"]


def write_idx(path, array):
    content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()
    Path(path).write_bytes(gzip.compress(content) if path.endswith(".gz") else content)


def test_mnist_idx_files_are_read():
    images, labels = make_photos(30)[..., 0], np.arange(30) % 4
    Path("raw").mkdir()
    for suffix in ("", ".gz"):
        for name, rows in {"train": slice(25), "t10k": slice(25, 30)}.items():
            write_idx(f"raw/{name}-images-idx3-ubyte{suffix}", images[rows])
            write_idx(f"raw/{name}-labels-idx1-ubyte{suffix}", labels[rows])
    game = create_image_game("raw")
    assert np.array_equal(get_observed_pixels(game)[..., 0], images)
    assert get_attribute_values(game, "test", "label") == list(map(str, labels[25:]))
    single_file_game = create_image_game("raw/t10k-images-idx3-ubyte.gz", split="all")
    assert get_attribute_values(single_file_game, "all", "label") == list(map(str, labels[25:]))
    truncated_file = Path("raw/train-images-idx3-ubyte")
    truncated_file.write_bytes(truncated_file.read_bytes()[:-300])
    with pytest.raises(DataError, match="train-images-idx3-ubyte"):
        create_image_game("raw")


@pytest.mark.parametrize(
    ("arrays", "error_type", "key", "token"),
    [
        ({"images": make_photos(4), "masks": make_photos(4)}, ConfigError, "array", "images, masks"),
        ({"images": make_photos(4), "labels": np.arange(3)}, DataError, "", "(3,)"),
        ({"images": np.full((4, 8, 8), np.nan)}, DataError, "", "NaN"),
        ({"images": np.zeros((4, 8, 8, 8))}, DataError, "", "(4, 8, 8, 8)"),
        ({"vectors": np.zeros((4, 3072))}, DataError, "", "(images, height, width)"),
        ({"images": make_photos(4), "labels": np.array(list("aabb"), object)}, DataError, "", ".astype(str)"),
    ],
)
def test_ambiguous_or_malformed_arrays_are_rejected(arrays, error_type, key, token):
    np.savez("data.npz", **arrays)
    with pytest.raises(error_type) as raised:
        create_image_game("data.npz", split="all")
    assert raised.value.full_key == key
    assert token in str(raised.value)


def test_decoded_images_are_cached_until_files_change(monkeypatch):
    images = make_photos(5)
    for index in range(4):
        save_image(f"data/{index % 2}/{index}.png", images[index])
    first = create_image_game("data", split="all")
    with monkeypatch.context() as patch:
        patch.delattr(Image, "open")
        patch.setattr(cached_rows, "MAX_IN_MEMORY_BYTES", 0)
        assert np.array_equal(get_observed_pixels(create_image_game("data", split="all")), images[[0, 2, 1, 3]])
    shutil.copytree("data", "moved")
    assert create_image_game("moved", split="all").provenance == first.provenance
    Path("moved/0/2.png").rename("moved/1/0.png")
    assert create_image_game("moved", split="all").provenance != first.provenance
    save_image("data/0/0.png", images[4])
    changed = create_image_game("data", split="all")
    assert np.array_equal(get_observed_pixels(changed)[0], images[4])
    assert changed.provenance != first.provenance
