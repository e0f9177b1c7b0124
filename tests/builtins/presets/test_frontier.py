"""The presets for dialogue, populations, iterated learning and compositional agents."""

import editdistance
import pytest
import torch
from tiny import GRAPHS, QUICK, SPOKEN, SYMBOLS, InterruptAt, assert_same_run, build_plan

import emergent
from emergent import UserError

SHORT = {"threads": 1, "checkpoint_every": 9999, "evaluation.splits": ["test"]}
POPULATION = {"population": {"sizes": {"speaker": 3, "listener": 3}, "neighbours": 2}, "metrics.population.rounds": 16}


@pytest.mark.slow
def test_dialogue_outperforms_muted_control():
    informed, muted = (
        emergent.run("frontier/dialogue", SHORT | {"steps": 500, "game.muted": is_muted}) for is_muted in (False, True)
    )
    assert informed.value("symbols", "test") > 0.9
    assert muted.value("symbols", "test") < 0.55
    assert (
        informed.lexicon.groupby("question1")
        .message.agg(lambda messages: "".join({word[0] for word in messages}))
        .nunique()
        == 4
    )


@pytest.mark.slow
def test_spoken_dialogue_is_exported_and_reported():
    changes = {
        "game": {"type": "dialogue", "attributes": 2, "values": 2, "questions": 2},
        "hooks.rounds": True,
        "agents.listener": False,
    }
    run = emergent.run(SPOKEN, changes | {"evaluation.conditions": ["meeting"]})
    assert "speaker_4,listener_4,message_4" in (run.path / "rounds/train-meeting.csv").read_text()
    assert {len(turn.split()) for word in run.lexicon.message for turn in word.split("|")} == {2}
    assert {word.count("|") for word in run.lexicon.message} == {3}
    assert "Click a word" in emergent.report(run).read_text()


@pytest.mark.parametrize("optimizer", ["dqn", "reinforce", "gumbel"])
@pytest.mark.parametrize("game", [SYMBOLS, GRAPHS], ids=["attributes", "graphs"])
@pytest.mark.slow
def test_populations_and_generations_resume_exactly_with_any_game_and_optimizer(game, optimizer):
    generations = {"every": 5, "replace": ["speaker1", "listener"], "imitation_steps": 2}
    changes = POPULATION | {"optimizer.type": optimizer, "hooks.generations": generations, "metrics.teaching.steps": 2}
    changes["evaluation.splits"] = ["train"]
    uninterrupted = emergent.run(game, changes, out="whole")
    with pytest.raises(KeyboardInterrupt):
        emergent.run(game, changes, out="broken", hooks=[InterruptAt("train", 11)])
    assert_same_run(uninterrupted, emergent.run(game, changes, out="broken"))


def test_only_neighbours_are_paired_and_other_pairs_are_strangers():
    trained_pairs = set()

    class PairRecorder:
        @emergent.hook
        def on_step(self, rounds):
            trained_pairs.add((rounds.turns[0].speaker[-1], rounds.turns[0].listener[-1]))

    run = emergent.run(SYMBOLS, POPULATION | {"steps": 60, "optimizer.learning_rate": 0.05}, hooks=[PairRecorder()])
    assert trained_pairs == {tuple(pair) for pair in ("11", "12", "22", "23", "33", "31")}
    meanings = run.game.splits["train"]
    words = {n: run.agent(f"speaker{n}").speak(meanings) for n in "123"}

    def compute_accuracy(pairs):
        answers = torch.tensor([run.agent(f"listener{b}").listen(words[a]) for a, b in pairs])
        return pytest.approx(float((answers == meanings).float().mean()))

    assert run.value("symbols") == compute_accuracy(trained_pairs)
    assert run.value("symbols", "train", "accuracy_strangers") == compute_accuracy(["13", "21", "32"])
    pairs = [zip(words[a], words[b]) for a, b in ("12", "13", "23")]
    similarities = [
        1 - editdistance.eval(a.split(), b.split()) / max(len(a.split()), len(b.split()), 1)
        for word_pairs in pairs
        for a, b in word_pairs
    ]
    assert run.value("symbols", "train", "language_similarity") == pytest.approx(sum(similarities) / len(similarities))


def test_channel_settings_can_differ_per_speaker():
    scene = (
        build_plan(SPOKEN, {"population.sizes.speaker": 2, "agents.speaker2.channel.voice.pitch": 80}).stages[0].scene
    )
    assert [channel.stages["voice"].config.pitch for channel in scene.channels.values()] == [50, 80]


@pytest.mark.parametrize(
    ("population", "token"),
    [
        ({"sizes": {"speker": 2}}, "'speaker'"),
        ({"sizes": {"listener": 2}, "neighbours": 1}, "listener2"),
        ({"casts": [["listener", "speaker"]]}, "casts"),
        ({"sizes": {"speaker": 1000, "listener": 1000}}, "sizes"),
    ],
)
def test_invalid_population_is_rejected(population, token):
    with pytest.raises(UserError, match=token) as raised:
        emergent.check(SYMBOLS | {"population": population})
    assert raised.value.full_key.startswith("population")


def test_replaced_speaker_inherits_language_and_replaced_listener_resets():
    def get_accuracy_curve(role):
        hook = {"every": 300, "replace": [role]} | ({"bottleneck": 1} if role == "speaker" else {})
        changes = SHORT | {"steps": 301, "validate_every": 300, "hooks.generations": hook, "hooks.snapshots": False}
        return emergent.run("frontier/iterated", changes).log.query("metric == 'train_accuracy'").value.tolist()

    (before, inherited), (_, reset) = get_accuracy_curve("speaker"), get_accuracy_curve("listener")
    assert before > 0.7
    assert inherited == pytest.approx(before, abs=0.05)
    assert reset < 0.3


@pytest.mark.slow
def test_structured_language_has_higher_ease_of_teaching():
    def measure_ease(steps):
        changes = SHORT | {"steps": steps, "evaluation.splits": ["train"], "metrics.teaching": True}
        return emergent.run("best/compositional", changes).value("symbols", "train", "ease_of_teaching")

    assert measure_ease(400) > measure_ease(0) + 0.1


def test_attention_logits_start_at_zero():
    speaker = build_plan(SYMBOLS, {"speaker.type": "attention"}).stages[0].scene.agents["speaker"].speaker
    assert not speaker.attention.any()


@pytest.mark.parametrize("name", ["lstm", pytest.param("transformer", marks=pytest.mark.slow), "attention"])
def test_sequence_agents_learn(name):
    experiment = QUICK | {
        "steps": 300,
        "batch_size": 64,
        "validate_every": 999,
        "checkpoint_every": 999,
        "precision": "float32",
        "game": {"attributes": 2, "values": 2},
        "speaker": {"type": name, "hidden": 16, "max_length": 2, "fixed_length": True},
        "listener": {"type": name, "hidden": 16},
        "optimizer": {"type": "dqn"},
        "agents": {"listener": {"optimizer": {"learning_rate": 0.01}}},
    }
    encoder = {} if name == "attention" else {"speaker.encoder.type": name}  # That speaker needs no encoder.
    assert emergent.run(experiment, encoder).value("symbols") == 1


def test_step_scale_preserves_generation_count():
    short = ["threads=1", "hooks.snapshots=false", "metrics.teaching=false", "hooks.generations.imitation_steps=2"]
    scaled = emergent.run("frontier/iterated", [*short, "step_scale=0.01"])
    explicit = emergent.run("frontier/iterated", [*short, "steps=40", "validate_every=4", "hooks.generations.every=4"])
    assert_same_run(scaled, explicit)


@pytest.mark.slow
def test_iterated_learning_yields_positional_language():
    run = emergent.run("best/iterated", {"threads": 1})
    assert run.value("symbols", "train", "topsim") > 0.9
    assert run.value("symbols", "train", "posdis") > 0.8
