"""timm's networks, frozen and fine-tuned. They are loaded from a directory, so nothing is downloaded."""

import numpy as np
import pytest
import timm.data
import torch
from pictures import create_image_game, make_image_experiment, make_photos, write_network
from PIL import Image
from tiny import build_plan

import emergent
from emergent import (
    ConfigError,
)
from emergent.training.step import train_step
from emergent_builtins.networks.backbones import Backbone


def test_frozen_features_match_network_and_are_cached(monkeypatch):
    name, network = write_network()
    np.save("images.npy", images := make_photos(30))
    config = network.pretrained_cfg
    scaled = torch.tensor((images / 255 - config["mean"]) / config["std"]).float().permute(0, 3, 1, 2)
    game = create_image_game("images.npy", features=name, size=16)
    torch.testing.assert_close(game.features_of(game.splits["all"]), network(scaled).detach(), atol=1e-4, rtol=1e-4)
    assert game.show(game.splits["train"]).mean(0).abs().max() < 1e-3

    other = create_image_game("images.npy", features=write_network("other", seed=1)[0], size=16)
    assert not torch.equal(other.show(game.splits["all"]), game.show(game.splits["all"]))
    monkeypatch.delattr(Backbone, "forward")
    cached_game = create_image_game("images.npy", features=name, size=16)
    assert torch.equal(cached_game.show(game.splits["all"]), game.show(game.splits["all"]))


@pytest.mark.parametrize("interpolation", ["bicubic", "bilinear", "nearest"])
@pytest.mark.parametrize("side", [12, 70])
def test_resized_input_matches_timm_transform(interpolation, side):
    name, network = write_network(interpolation=interpolation)
    np.save("images.npy", images := np.random.default_rng(0).integers(60, 196, (4, side, side, 3), np.uint8))
    data_config = timm.data.resolve_model_data_config(network) | {"input_size": (3, 32, 32), "crop_pct": 1}
    transform = timm.data.create_transform(**data_config)
    expected = torch.stack([transform(Image.fromarray(image)) for image in images])

    def get_error_in_levels(**settings):
        gallery = create_image_game("images.npy", features=name, size=32, split="all", **settings).image_store
        inputs = []
        with gallery.network.frozen.network.network.register_forward_pre_hook(lambda _, args: inputs.extend(args)):
            gallery.network(gallery.get_pixels(torch.arange(4)))
        return float((inputs[0] - expected).abs().max()) * 255 * data_config["std"][0]

    assert get_error_in_levels() < 1.5  # Pillow rounds to 8 bits after each axis.
    is_unchanged = interpolation == ("bilinear" if side < 32 else "bicubic")
    assert (get_error_in_levels(model_interpolation=False) < 1.5) == is_unchanged


def test_fine_tuned_encoder_uses_model_interpolation():
    config = {"type": "pretrained", "name": write_network(interpolation="nearest")[0], "size": 16}
    setup = emergent.Setup(input=emergent.Spec(kind="images", length=8, size=8, extra={"channels": 3}), width=4)
    pixels = torch.tensor(make_photos(2, 8) / 255).float().permute(0, 3, 1, 2)
    enlarged = pixels.repeat_interleave(2, 2).repeat_interleave(2, 3)
    for settings in ({}, {"model_interpolation": False}):
        encoder = emergent.create("encoder", config | settings, setup).eval()
        assert torch.allclose(encoder(pixels), encoder(enlarged), atol=1e-6) == (not settings)


@pytest.mark.parametrize("task", ["augmented", "concept", "reconstruct"])
@pytest.mark.slow
def test_run_with_frozen_features_can_be_reevaluated(task):
    run = emergent.run(make_image_experiment(task, features=write_network()[0], split="all") | {"steps": 2}, out="run")
    assert run.evaluate().rows() == run.rows()
    assert ("What the listener draws" in emergent.report(run).read_text()) == (task == "reconstruct")


def test_agents_fine_tune_separate_copies():
    name, network = write_network()
    encoder = {"type": "pretrained", "name": name, "size": 16}
    stage = build_plan(make_image_experiment("same"), {"speaker.encoder": encoder, "listener.encoder": encoder}).stages[
        0
    ]
    kernels = [next(agent.parts[role].encoder.parameters()) for role, agent in stage.scene.agents.items()]
    original = next(network.parameters())
    assert all(torch.equal(kernel, original) for kernel in kernels)
    train_step(stage, 0, 0, "float32")
    assert not any(torch.equal(a, b) for a, b in zip(kernels, [kernels[1], original]))


def test_unknown_network_is_rejected():
    with pytest.raises(ConfigError, match="'resnet81'") as raised:
        build_plan(make_image_experiment("same", features="resnet81"))
    assert raised.value.full_key == "game.features"
