"""The colour game's minimum distance between a target and its distractors."""

from pathlib import Path

import pytest
import torch
from tiny import build_scene

from emergent import ConfigError

LIGHTNESSES = [0, 10, 20, 60, 90, 100]
"""The median of the 36 distances between these greys is 40."""


def build_grey_scene(**settings):
    Path("greys.csv").write_text("L,a,b\n" + "".join(f"{value},0,0\n" for value in LIGHTNESSES))
    return build_scene("best/colours", {"data.colours": "greys.csv", "game": settings})


@pytest.mark.parametrize("count", [1, 2])
def test_distractors_are_uniform_over_distant_chips(count):
    scene = build_grey_scene(distractors=count, percentile=50)
    scene.seed(0)
    for chip, lightness in enumerate(LIGHTNESSES):
        candidates = scene.play(torch.full((2000, 1), chip)).answers[0].sees[..., 0]
        distant = [abs(other - lightness) >= 40 for other in LIGHTNESSES]
        expected = [
            1 if index == chip else count * is_distant / sum(distant) for index, is_distant in enumerate(distant)
        ]
        assert (candidates.flatten().bincount(minlength=6) / 2000).tolist() == pytest.approx(expected, abs=0.04)


def test_percentile_that_leaves_no_distractors_is_rejected():
    with pytest.raises(ConfigError, match=" 0 ") as raised:
        build_grey_scene(percentile=80)
    assert raised.value.full_key == "game.percentile"
