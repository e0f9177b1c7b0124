from collections import Counter

import pytest
from tiny import create_channel_stage, make_symbol_spec

from emergent import (
    ConfigError,
    Signal,
)


def test_truncation_points_are_uniform():
    truncation = create_channel_stage({"type": "truncation", "chance": 0.6, "within": 3}, make_symbol_spec())
    output = truncation(Signal.from_symbols([[4, 3, 2, 1], [2]] * 5000, 5, 5))
    frequencies = {message: count / 5000 for message, count in Counter(output.symbols()).items()}
    assert frequencies == pytest.approx({(): 0.4, (4,): 0.2, (4, 3): 0.2, (4, 3, 2, 1): 0.4, (2,): 0.8}, abs=0.025)
    assert output.data.sum((1, 2)).tolist() == output.lengths.tolist()


def test_truncation_point_is_independent_of_message():
    cuts = [
        create_channel_stage("truncation", make_symbol_spec())(Signal.from_symbols([message] * 50, 5, 5)).notes["cut"]
        for message in ([], [1] * 5)
    ]
    assert cuts[0].tolist() == cuts[1].tolist()
    assert set(cuts[0].tolist()) == {0, 1, 2, 5}


def test_chance_above_one_is_rejected():
    with pytest.raises(ConfigError) as raised:
        create_channel_stage({"type": "truncation", "chance": [0.5, 1.5]}, make_symbol_spec())
    assert raised.value.full_key == "chance"
