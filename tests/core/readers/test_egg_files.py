"""Tests of reading EGG's files. The fixtures have EGG's layouts, and the expected values follow its formulas."""

import contextlib
import os
import re
import shlex
import sys
from collections import Counter
from dataclasses import make_dataclass
from json import loads
from pathlib import Path
from types import ModuleType, SimpleNamespace

import editdistance
import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from scipy.stats import entropy, spearmanr
from torch.nn.functional import one_hot

import emergent
from emergent import ConfigError, DataError, UserError, read_language
from emergent.cli.main import main

MANUAL_PAGE = (Path(__file__).parents[3] / "docs/from-egg.md").read_text()
MEANINGS = torch.cartesian_prod(*[torch.arange(3)] * 3)
INPUTS = one_hot(MEANINGS).flatten(1).float()
NOISE = torch.randint(2, (27, 3), generator=torch.Generator().manual_seed(0))
MESSAGES = torch.cat([MEANINGS + NOISE, torch.zeros(27, 1, dtype=torch.long)], 1)
EXPECTED_WORDS = [" ".join(map(str, row[: row.index(0)])) for row in MESSAGES.tolist()]


def save_interaction(path, **changes):
    """Save an Interaction whose class is importable only during the save, as if EGG were not installed."""
    fields = {"sender_input": INPUTS, "labels": None, "message": MESSAGES, "aux": {"acc": torch.ones(27)}} | changes
    module = ModuleType("egg.core.interaction")
    module.Interaction = make_dataclass("Interaction", fields)
    module.Interaction.__module__ = module.__name__
    with pytest.MonkeyPatch.context() as patch:
        for name in ("egg", "egg.core", module.__name__):
            patch.setitem(sys.modules, name, module)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        torch.save(module.Interaction(**fields), path)


def write_validation_events(path, messages=MESSAGES):
    lists = {"INPUTS": INPUTS, "LABELS": MEANINGS, "MESSAGES": messages, "OUTPUTS": INPUTS}
    dump = "".join(f"{title}\n{rows.tolist()}\n" for title, rows in lists.items())
    Path(path).write_text('Namespace(a=1)\n{"loss": 1.0, "mode": "test", "epoch": 1}\n' + dump)


def format_row(row):
    return ",".join(map(str, row.tolist()))


def write_objects_game_dump(path):
    rows = (
        f"{format_row(a)} -> {format_row(a)}; 0.0,0.0,0.0 -> {format_row(b)} -> 1 (label=0)\n"
        for a, b in zip(MEANINGS * 1.0, MESSAGES)
    )
    Path(path).write_text("Namespace(a=[3, 3])\n" + "".join(rows) + "\nAccuracy: 0.5")


@pytest.mark.parametrize(
    "write",
    [
        save_interaction,
        lambda path: save_interaction(path, message=(5 * one_hot(MESSAGES).float()).softmax(-1)),
        lambda path: save_interaction(path, sender_input=MEANINGS, aux={"note": np.ones(3)}),
        lambda path: torch.save({"sender_input": INPUTS, "message": MESSAGES}, path),
        write_validation_events,
        lambda path: write_validation_events(path, one_hot(MESSAGES).float()),
        write_objects_game_dump,
    ],
)
def test_read_language_truncates_egg_messages_at_eos(write):
    write("file")
    language = read_language("file")
    assert (language.meanings.tolist(), language.words()) == (MEANINGS.tolist(), EXPECTED_WORDS)


def test_read_language_parses_channel_game_dump():
    lines = (f"input: {index} -> message: {format_row(row)} -> output: 0\n" for index, row in enumerate(MESSAGES))
    Path("log").write_text("the probs are:  [0.5\n 0.5]\n" + "".join(lines) + "Mean accuracy is 0.1\n")
    language = read_language("log")
    assert (language.meanings[:, 0].tolist(), language.words()) == (list(range(27)), EXPECTED_WORDS)


def test_zero_is_ordinary_symbol_for_sender_without_eos():
    save_interaction("one", message=one_hot(MEANINGS[:, 0]).float(), message_length=torch.ones(27))
    assert read_language("one").words() == list(map(str, MEANINGS[:, 0].tolist()))
    save_interaction("fixed", message=MEANINGS, message_length=torch.ones(27))
    assert read_language("fixed").messages == list(map(tuple, MEANINGS.tolist()))


def test_interaction_tensors_are_selectable_columns():
    save_interaction("file", labels=MEANINGS[:, 2], aux={"acc": (MEANINGS[:, 0] > 0).float()})
    results = emergent.analyze("file", meaning="labels", by="acc", metrics=["usage"])
    assert {group: values["distinct_messages"] for group, values in results.items()} == {
        "0": len(set(EXPECTED_WORDS[:9])),
        "1": len(set(EXPECTED_WORDS[9:])),
    }


class CreatesDirectoryOnLoad:
    def __reduce__(self):
        return os.makedirs, ("created",)


def test_read_language_does_not_execute_pickled_code():
    save_interaction("file", aux={"note": CreatesDirectoryOnLoad()})
    with contextlib.suppress(UserError):
        read_language("file")
    assert not Path("created").exists()


def test_egg_file_without_messages_raises_data_error():
    torch.save({"weight": torch.eye(2)}, "checkpoint")
    save_interaction("minimal", message=None)
    Path("log").write_text('{"loss": 1.0, "acc": 0.5, "mode": "test", "epoch": 1}\n')
    for name, expected_hint in {
        "checkpoint": "InteractionSaver",
        "minimal": "store_message",
        "log": "InteractionSaver",
    }.items():
        with pytest.raises(DataError) as raised:
            read_language(name)
        assert expected_hint in str(raised.value)
        assert str(raised.value).startswith(f"{name}: ")


def compute_joint_entropy(*columns):
    return entropy(list(Counter(zip(*(column.tolist() for column in columns))).values()), base=2)


def compute_information_gap(representations):
    gaps = []
    for column in representations.T:
        *_, second, first = sorted(
            compute_joint_entropy(column) + compute_joint_entropy(values) - compute_joint_entropy(column, values)
            for values in MEANINGS.T
        )
        if compute_joint_entropy(column):
            gaps.append((first - second) / compute_joint_entropy(column))
    return np.mean(gaps)


def test_documented_recipes_reproduce_egg_metrics(capsys):
    [command] = re.findall(r"^emergent (analyze .* --eos none.*)$", MANUAL_PAGE, re.MULTILINE)
    path = shlex.split(command)[1]
    save_interaction(path)
    assert main([*shlex.split(command, comments=True), "--json"]) == 0
    results = loads(capsys.readouterr().out)
    edits = pdist(MESSAGES, lambda a, b: editdistance.eval(a, b) / ((len(a) + len(b)) / 2))
    assert results["topsim"] == pytest.approx(spearmanr(pdist(INPUTS, "hamming"), edits).statistic)
    assert results["topsim"] != pytest.approx(emergent.analyze(path)["topsim"], abs=0.01)
    assert results["posdis"] == pytest.approx(compute_information_gap(MESSAGES))
    assert results["entropy"] == pytest.approx(compute_joint_entropy(*MESSAGES.T))

    [line] = re.findall(r"^bosdis = (.*)$", MANUAL_PAGE, re.MULTILINE)
    bosdis = eval(line, {"emergent": emergent, "messages": MESSAGES, "sender_input": INPUTS})
    assert bosdis == pytest.approx(compute_information_gap(one_hot(MESSAGES).sum(1)[:, 1:]))


def test_interaction_in_memory_matches_saved_interaction():
    save_interaction("file")
    interaction = SimpleNamespace(sender_input=INPUTS.clone().requires_grad_(), message=MESSAGES, aux={})
    assert emergent.analyze(interaction) == emergent.analyze("file")


@pytest.mark.parametrize("header", [True, False])
def test_header_setting_is_rejected_for_egg_round_files(header):
    Path("rounds.txt").write_text("0 1 . 1 1 . 0\n1 0 . 0 0 . 1")
    rounds = np.arange(8).reshape(2, 2, 2)
    np.savez("rounds.npz", train=rounds, valid=rounds, test=rounds, n_distractors=1)
    for file in ("rounds.txt", "rounds.npz"):
        with pytest.raises(ConfigError) as raised:
            emergent.create("game", {"type": "table", "header": header}, emergent.Setup(paths={"meanings": file}))
        assert f"header={str(header).lower()}" in str(raised.value)


@pytest.mark.parametrize("shape", [(4, 2), (4, 3, 5)])
def test_continuous_messages_raise_data_error(shape):
    messages = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    save_interaction("file", sender_input=INPUTS[:12], message=torch.cat([messages] * 3))
    with pytest.raises(DataError) as raised:
        read_language("file")
    assert "argmax" in str(raised.value)


@pytest.mark.parametrize("meaning", [{"meaning": MEANINGS}, {"meaning": MEANINGS.tolist()}, {"a": MEANINGS[:, 0]}])
def test_saved_dict_matches_dict_in_memory(meaning):
    torch.save({"message": MESSAGES, "epoch": 3, **meaning}, "file.pt")
    assert emergent.analyze("file.pt") == emergent.analyze({"message": MESSAGES, **meaning})
