"""Vocabularies that are built from syllable templates."""

import re

import pytest
from tiny import SYMBOLS, build_plan

import emergent
from emergent import ConfigError

PHONES = {"C": ["p", "t"], "V": ["a", "i"]}


@pytest.mark.parametrize("optimizer", ["dqn", "reinforce", "gumbel"])
def test_messages_match_the_templates(optimizer):
    vocabulary = {"templates": ["CV", "CVN"], "N": "n", **PHONES}
    run = emergent.run(SYMBOLS, {"speaker.vocabulary": vocabulary, "optimizer.type": optimizer, "steps": 2})
    assert run.agent("speaker").speaker.output.labels == ("pa", "pi", "ta", "ti", "pan", "pin", "tan", "tin")
    assert re.fullmatch("([pt][ai]n? *)+", "".join(run.lexicon.message.fillna("")))


def test_templates_are_inherited_after_speaker_type_changes():
    experiment = SYMBOLS | {"speaker": {"type": "gru", "vocabulary": {"templates": "VC", **PHONES}}}
    scene = build_plan(experiment, {"speaker.type": "linear"}).stages[0].scene
    assert scene.channel.input.labels == ("ap", "at", "ip", "it")


@pytest.mark.parametrize(
    ("templates", "token"),
    [
        ([], r'\["CV"\]'),
        (["CVN"], "letter 'N'"),
        (["V"], "letter 'C'"),
        (["CV(C)"], r'\["CV", "CVC"\]'),
        (["(C)V(C)"], r'\["V", "VC", "CV", "CVC"\]'),
        (["CV", "CV"], r"\['CV', 'CV'\]"),
        (["CV" * 20], "100,000"),
    ],
)
def test_invalid_templates_are_rejected(templates, token):
    with pytest.raises(ConfigError, match=token) as raised:
        build_plan(SYMBOLS, {"speaker.vocabulary": {"templates": templates, **PHONES}})
    assert raised.value.full_key == "speaker.vocabulary.templates"


@pytest.mark.parametrize(
    ("override", "labels"),
    [
        ("speaker.vocabulary={templates=[CV],C=[p,k],V=[a]}", ("pa", "ka")),
        ("speaker.vocabulary.templates=[VN]", ("an", "in")),
    ],
)
def test_new_templates_inherit_only_the_letters_that_they_use(override, labels):
    experiment = SYMBOLS | {"speaker": {"vocabulary": {"templates": ["CV", "CVN"], "N": "n", **PHONES}}}
    assert build_plan(experiment, [override]).stages[0].scene.channel.input.labels == labels
