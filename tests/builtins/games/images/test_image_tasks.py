"""The observations, scores and chance levels of the image tasks."""

import base64
import io
import itertools
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from pictures import SHAPES, TASKS, TINY, get_attribute_values, make_image_experiment, make_photos, save_image
from PIL import Image
from scipy.spatial.distance import pdist
from scipy.stats import chisquare, spearmanr
from tiny import build_plan, build_scene

import emergent
from emergent import ConfigError, Setup, Spec, Trial, UnknownNameError, UnusedKeyError
from emergent.training.step import train_step
from emergent.vectorization.compatibility import find_incompatibility
from emergent.vectorization.verification import find_step_error
from emergent_builtins.datasets.images.shapes import COLOURS
from emergent_builtins.games.images.augmentation import AugmentationConfig, augment_images
from emergent_builtins.games.images.sampling import sample_without_replacement


def play_rounds(task, split="test", **changes):
    scene = build_scene(make_image_experiment(task, **changes))
    return scene.game, next(Trial(scene, split).rounds(200))


def test_generated_shapes_match_their_labels():
    game = emergent.create("game", SHAPES | {"size": 32})
    pixels = game.show(game.splits["all"])
    foreground = pixels.amax(1) > 0.3
    areas = foreground.sum((1, 2))
    for image, mask, colour, row in zip(
        pixels, foreground, get_attribute_values(game, "all", "colour"), get_attribute_values(game, "all", "row")
    ):
        assert (255 * image.amax((1, 2))).round().tolist() == list(COLOURS[colour])
        assert ["top", "middle", "bottom"][int((mask.nonzero()[:, 0].float().mean() - 5) / 7)] == row
    is_large = torch.tensor([size == "large" for size in get_attribute_values(game, "all", "size")])
    assert areas[is_large].float().mean() > 2 * areas[~is_large].float().mean()


def test_sample_without_replacement_is_uniform_over_permutations():
    samples = sample_without_replacement(emergent.create("game", "attributes"), torch.full((6000,), 5), 3)
    counts = Counter(map(tuple, samples.tolist()))
    assert set(counts) == set(itertools.permutations(range(5), 3))
    assert chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize("task", ["same", "same, drawn", "class", "class, drawn"])
def test_candidates_belong_to_split_and_correct_choices_score(task):
    game, rounds = play_rounds(task, shapes=600)
    answer, targets = rounds.answers[0], rounds.meanings[:, None]
    assert torch.isin(answer.sees[..., 0], game.splits["test"][:, 0]).all()
    column = 1 if "class" in task else 0  # The shape, or the image.
    is_correct = answer.sees[..., column] == targets[..., column]
    assert is_correct.gather(1, answer.target).all()
    assert torch.equal(rounds.score, is_correct.gather(1, answer.choice)[:, 0].float())
    assert is_correct.sum(1).eq(1).all() == (task != "class")
    if "same" in task:
        assert game.facts("test", Spec(kind="symbols"))["chance"] == pytest.approx(is_correct.float().mean().item())
    assert answer.target.unique().tolist() == list(range(answer.sees.shape[1]))
    assert (answer.sees.take_along_dim(answer.target[..., None], 1) == targets).all(2).eq("same" in task).all()


def test_concept_agents_see_disjoint_examples_of_one_class():
    game, rounds = play_rounds("concept", shapes=600)
    all_meanings, answer = game.splits["all"], rounds.answers[0]
    support = rounds.turns[0].meanings
    indices = torch.cdist(support.flatten(0, 2).flatten(1), game.show(all_meanings).flatten(1)).argmin(1)
    support, shape = all_meanings[indices].view(-1, 2, 2, 6), rounds.meanings[:, 1:2]
    assert (support[:, 0, :, 1] == shape).all() and (support[:, 1, :, 1] != shape).all()
    assert torch.equal(answer.target.bool(), answer.sees[..., 1] == shape)
    images = torch.cat([support.flatten(1, 2), answer.sees], 1)[..., 0]
    assert images.sort().values.diff().all() and torch.isin(images, game.splits["test"][:, 0]).all()


def test_reconstruction_score_is_explained_variance():
    scene = build_scene(make_image_experiment("reconstruct"))
    game, training_pixels = scene.game, scene.game.show(scene.game.splits["train"]).permute(0, 2, 3, 1).flatten(1)
    scene.agents["listener"].listener.head.forward = lambda state, candidates: training_pixels[:20] / 2
    rounds = scene.play(game.splits["train"][:20], "train")
    error = (training_pixels[:20] / 2).square().mean(1)
    torch.testing.assert_close(rounds.figures["squared_error"], error)
    torch.testing.assert_close(
        rounds.score, (1 - error / (training_pixels - training_pixels.mean(0)).square().mean()).clamp(min=0)
    )


def test_reconstruction_chance_is_score_of_mean_image():
    scene = build_scene(make_image_experiment("reconstruct"))
    game = scene.game
    mean = game.show(game.splits["train"]).permute(0, 2, 3, 1).flatten(1).mean(0)
    scene.agents["listener"].listener.head.forward = lambda state, candidates: mean.expand(len(state), -1)
    score = scene.play(game.splits["test"], "test").score.mean().item()
    assert game.facts("test", Spec(kind="symbols"))["chance"] == pytest.approx(score, abs=1e-5)


@pytest.mark.parametrize("task", ["class", "class, drawn", "concept"])
@pytest.mark.parametrize("sizes", [(40, 10, 10), (30, 30, 5), (20, 20, 20)])
def test_class_chance_matches_best_class_ranking(task, sizes):
    labels = np.random.default_rng(0).permutation(np.repeat(range(3), sizes))
    np.savez("data.npz", x=make_photos(len(labels), 8), shape=labels)
    scene = build_scene(TINY | {"data": {"images": "data.npz"}, "game": TASKS[task] | {"split": "all"}})
    rounds = list(Trial(scene, "train").rounds(6000))
    classes = torch.cat([batch.answers[0].sees[..., 1] for batch in rounds])
    is_correct = classes == torch.cat([batch.meanings[:, 1:] for batch in rounds])
    scores = []
    for ranking in itertools.product(range(3), repeat=3):
        ranks = torch.tensor(ranking)[classes]
        is_picked = ranks == ranks.amax(1, keepdim=True)
        score = (
            ((ranks > 0) == is_correct).float()
            if task == "concept"
            else (is_picked & is_correct).sum(1) / is_picked.sum(1)
        )
        scores.append(score.mean().item())
    assert scene.game.facts("train", Spec(kind="symbols"))["chance"] == pytest.approx(max(scores), abs=0.015)


def test_class_task_excludes_speaker_image_from_candidates():
    rounds = next(Trial(build_scene(make_image_experiment("class", shapes=24, split="all")), "train").rounds(200))
    assert (rounds.answers[0].sees[..., 0] != rounds.meanings[:, :1]).all()


@pytest.mark.parametrize("task", ["class", "class, drawn", "concept"])
@pytest.mark.parametrize(("unseen", "split"), [(1, "unseen"), (4, "train")])
def test_split_with_one_class_is_rejected(task, unseen, split):
    with pytest.raises(ConfigError, match=f"'{split}'") as raised:
        build_plan(make_image_experiment(task, unseen_classes=unseen, split="all"))
    assert raised.value.full_key == "game.unseen_classes"


def test_augmentations_have_documented_effects():
    game, pixels = (
        emergent.create("game", "attributes"),
        torch.tensor(make_photos(200) / 255).float().permute(0, 3, 1, 2),
    )

    def augment_with(images=pixels, **settings):
        return augment_images(game, AugmentationConfig(**{"crop": 1, "flip": 0, "jitter": 0} | settings), images)

    torch.testing.assert_close(augment_with(), pixels)
    torch.testing.assert_close(augment_with(flip=1), pixels.flip(3))
    grey = np.stack([Image.fromarray(photo).convert("L") for photo in make_photos(200)]) / 255
    assert np.abs(augment_with(grey=1).numpy() - grey[:, None]).max() < 0.003
    jittered = augment_with(torch.full_like(pixels, 0.5), jitter=0.4)
    assert [jittered.min(), jittered.max()] == pytest.approx([0.3, 0.7], abs=0.01)
    ramps = torch.stack([*torch.meshgrid(*[torch.linspace(0, 1, 16)] * 2, indexing="ij"), torch.zeros(16, 16)])
    crops = augment_with(ramps.expand(200, -1, -1, -1), crop=0.3)[:, :2]
    areas = (crops.amax((2, 3)) - crops.amin((2, 3))).prod(1)
    assert [areas.min(), areas.max()] == pytest.approx([0.3, 1], abs=0.04)


def test_agents_get_independent_augmentations():
    _, rounds = play_rounds("augmented")
    listener_views = rounds.answers[0].observation.meanings
    assert (rounds.turns[0].meanings != listener_views).flatten(1).any(1).all()


def test_unseen_classes_are_in_no_other_split():
    game = emergent.create("game", SHAPES | {"classes": ["colour"], "unseen_classes": ["red", "blue"]})
    colours = {split: set(get_attribute_values(game, split, "colour")) for split in game.splits}
    assert colours["unseen"] == {"red", "blue"} == colours["all"] - colours["train"]
    assert not colours["unseen"] & (colours["validation"] | colours["test"])
    assert sum(map(len, game.splits.values())) == 2 * len(game.splits["all"])
    random_game = emergent.create("game", SHAPES | {"unseen_classes": 4})
    assert len(random_game.splits["unseen"][:, 1:3].unique(dim=0)) == 4


@pytest.mark.parametrize(
    ("changes", "error_type", "key", "token"),
    [
        ({"crop": 0.9}, UnusedKeyError, "game.crop", '"same"'),
        ({"distractors": 99}, ConfigError, "game.distractors", " 19 "),
        ({"unseen_classes": ["red squar"]}, UnknownNameError, "game.unseen_classes", "'red square'"),
        ({"unseen_classes": 30}, ConfigError, "game.unseen_classes", "'train'"),
        ({"task": "concept", "examples": 30}, ConfigError, "game.task", " 60 "),
    ],
)
def test_invalid_task_settings_are_rejected(changes, error_type, key, token):
    with pytest.raises(error_type, match=token) as raised:
        build_plan(TINY | {"game": TINY["game"] | changes})
    assert raised.value.full_key == key


@pytest.mark.parametrize("task", TASKS)
def test_every_task_trains_with_every_optimizer_and_through_speech(task):
    speech = {"channel.order": ["vowels", "source_filter", "mel"], "listener.type": "e2e"}
    for optimizer, overrides in [("gumbel", {}), ("reinforce", {}), ("dqn", {}), ("reinforce", speech)]:
        stage = build_plan(make_image_experiment(task), {"optimizer.type": optimizer} | overrides).stages[0]
        encoders = [agent.parts[name].encoder or agent for name, agent in stage.scene.agents.items()]
        before = [next(encoder.parameters()).clone() for encoder in encoders]
        for step in range(2):
            assert train_step(stage, step, 0, "float32").loss.isfinite()
        assert not any(torch.equal(old, next(encoder.parameters())) for old, encoder in zip(before, encoders))


@pytest.mark.parametrize("task", TASKS)
def test_every_task_can_be_packed(task):
    stages = [build_plan(make_image_experiment(task), {"seed": seed}).stages[0] for seed in range(2)]
    assert find_incompatibility(stages[0], []) == find_step_error(stages, "float32") == ""


def test_image_encoder_matches_torch_conv2d():
    spec = Spec(kind="images", size=18, extra={"channels": 3})
    encoder = emergent.create("encoder", {"type": "images", "depth": 1}, Setup(input=spec, width=5))
    feature_maps = pixels = torch.rand(4, 3, 18, 18)
    for patch_layer, conv_layer, stride, padding in zip(
        encoder.convolutions[::2], encoder.convolutions[1::2], (4, 2), (2, 1)
    ):
        kernel = patch_layer.weight.view(32, stride, stride, -1).permute(0, 3, 1, 2)
        feature_maps = torch.conv2d(
            torch.nn.functional.pad(feature_maps, (0, padding, 0, padding)), kernel, patch_layer.bias, stride
        ).relu()
        feature_maps = torch.conv2d(feature_maps, conv_layer.weight, conv_layer.bias, padding=1).relu()
    torch.testing.assert_close(encoder.convolutions(pixels.permute(0, 2, 3, 1)), feature_maps.permute(0, 2, 3, 1))


def test_noise_control_separates_pixel_codes_from_semantic_codes():
    scene = build_scene(make_image_experiment("same"), {"speaker.vocabulary": 2, "speaker.max_length": 8})
    speaker, listener = scene.agents["speaker"].speaker, scene.agents["listener"].listener
    speaker.decode = lambda state, choose: choose(torch.stack([-state, state], 2), state)
    listener.hear = lambda signal: signal.data[..., 1] - signal.data[..., 0]

    def measure_noise_accuracy(encode):
        speaker.encoder.forward = listener.encoder.forward = encode
        return emergent.create("metric", "noise_control").of_play(Trial(scene, "test"))["noise_accuracy"]

    assert measure_noise_accuracy(lambda pixels: (pixels[:, 0, 0] - 0.03).sign()) > 0.95
    assert measure_noise_accuracy(lambda pixels: (pixels[:, 0, 2:6:3, 2:6].flatten(1) - 0.8).sign()) == pytest.approx(
        0.25
    )
    assert (scene.game.show(scene.game.splits["test"]) > 0.8).any()  # The original game is unchanged.
    class_trial = replace(Trial(scene, "test"), scene=build_scene(make_image_experiment("class")))
    assert isinstance(
        emergent.create("metric", "noise_control").of_play(class_trial)["noise_accuracy"], emergent.Undefined
    )


def test_run_learns_and_topsim_and_report_use_its_images():
    images, directories = make_photos(60, 8), ["cat", "<b>owl"]
    for index, pixels in enumerate(images):
        save_image(f"data/{directories[index % 2]}/{index}.png", pixels)
    experiment = TINY | {"steps": 80, "batch_size": 48, "validate_every": 80, "checkpoint_every": 80}
    experiment |= {"data": {"images": "data"}, "game": {"distractors": 1, "split": "all"}}
    run = emergent.run(experiment, {"metrics.topsim.message_distance": "hamming"}, out="run")
    by_label = run.evaluate({"metrics.topsim.meaning_distance": "hamming"})
    results, label_results = (
        {row["metric"]: row["value"] for row in evaluated.rows() if row["split"] == "all"}
        for evaluated in (run, by_label)
    )
    assert float(results["accuracy"]) > 0.75

    lexicon = run.lexicon
    indices = np.array([int(Path(name).stem) for name in lexicon.image])
    message_distances = pdist([list(map(int, word.split())) for word in lexicon.message], "hamming")
    assert float(results["topsim"]) == pytest.approx(
        spearmanr(message_distances, pdist(images[indices].reshape(60, -1)))[0], abs=1e-3
    )
    assert float(label_results["topsim"]) == pytest.approx(
        spearmanr(message_distances, pdist(indices[:, None] % 2))[0], abs=1e-5
    )

    page = emergent.report(run).read_text()
    assert "<b>owl" not in page
    word = lexicon.message.value_counts().index[0]
    card = page.split(f"<b>“{word}”</b>")[1].split('class="group"')[0]
    embedded = [
        np.asarray(Image.open(io.BytesIO(base64.b64decode(text)))) for text in re.findall(r'base64,(.*?)"', card)
    ]
    images_of_word = images[indices[lexicon.message == word]]
    assert len(embedded) == min(len(images_of_word), 10)
    assert all((images_of_word == image).all((1, 2, 3)).any() for image in embedded)


@pytest.mark.parametrize(("task", "column"), [("augmented", "candidate"), ("concept", "images"), ("class", "shape")])
def test_exported_rounds_name_the_answer(task, column):
    emergent.run(make_image_experiment(task, split="all") | {"steps": 0, "hooks": {"rounds": {}}}, out="run")
    assert f"answer_{column}" in Path("run/rounds/train-symbols.csv").read_text().splitlines()[0].split(",")


@pytest.mark.parametrize(
    ("kind", "name", "task"),
    [
        *(("game", "images", task) for task in ("same", "augmented, drawn", "class")),
        ("encoder", "images", "same"),
        ("encoder", "examples", "concept"),
        ("head", "members", "concept"),
        ("head", "images", "reconstruct"),
        ("metric", "noise_control", "same"),
        ("section", "images", "reconstruct"),
    ],
)
@pytest.mark.slow
def test_image_plugins_pass_check_plugin(kind, name, task):
    assert "config" in emergent.check_plugin(kind, name, experiment=make_image_experiment(task))
