"""The size and coverage of a language's dictionary, and a test of it by agents that know nothing else."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from emergent import (
    Agent,
    Dictionary,
    IncompatibleComponentsError,
    Language,
    Metric,
    TeamGame,
    Trial,
    Undefined,
    Value,
    gloss_language,
    induce_morphemes,
    measure_coverage,
)
from emergent_builtins.listeners.phrasebook import PhrasebookListener
from emergent_builtins.metrics.preconditions import NO_MEANINGS, NO_SYMBOLS
from emergent_builtins.networks.phrasebook import Phrasebook
from emergent_builtins.speakers.phrasebook import PhrasebookSpeaker

LANGUAGE_RESULTS = ("morpheme_count", "morpheme_length", "explained_symbols", "explained_values", "reused_symbols")
PLAY_RESULTS = ("phrasebook_speaker_accuracy", "phrasebook_listener_accuracy")


class Morphemes(Metric):
    """``morpheme_count`` and ``morpheme_length`` describe the dictionary that `induce_morphemes` finds.

    ``explained_symbols``, ``explained_values`` and ``reused_symbols``, in [0, 1], are those of `measure_coverage`.
    ``phrasebook_speaker_accuracy`` and ``phrasebook_listener_accuracy`` are the game's accuracy when that agent is
    replaced by the dictionary of the split ``train``.
    """

    per_speaker = True

    def build(self) -> None:
        """Create the cache of dictionaries. Every split and condition needs that of ``train``."""
        self._dictionaries: dict[object, Dictionary] = {}

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return the size, the mean form length and the coverage of the dictionary."""
        if language.meanings is None or not any(language.messages):
            return dict.fromkeys(LANGUAGE_RESULTS, NO_MEANINGS if language.meanings is None else NO_SYMBOLS)
        dictionary = induce_morphemes(language)
        lengths = [len(morpheme.form) for morpheme in dictionary.morphemes]
        return {
            "morpheme_count": len(lengths),
            "morpheme_length": fmean(lengths) if lengths else Undefined("the dictionary is empty"),
            **measure_coverage(gloss_language(language, dictionary)),
        }

    def of_play(self, trial: Trial) -> Mapping[str, Value]:
        """Return the accuracies of the phrasebook speaker and listener, each with the trained other agent."""
        scene = trial.scene.recast(trial.scene.casts[0])
        speakers = [agent for agent in scene.agents.values() if agent.speaker and not agent.listener]
        listeners = [agent for agent in scene.agents.values() if agent.listener and not agent.speaker]
        if (len(speakers), len(listeners), len(scene.agents)) != (1, 1, 2) or scene.channel.input.kind != "symbols":
            return dict.fromkeys(PLAY_RESULTS, Undefined("it requires one speaker of symbols and one listener"))
        if isinstance(scene.game, TeamGame):
            return dict.fromkeys(PLAY_RESULTS, Undefined("it requires one message per meaning, unlike in a team game"))
        language = replace(trial, scene=scene, split="train").language.without(scene.game.identifiers)
        if language.meanings is None:
            return dict.fromkeys(PLAY_RESULTS, NO_MEANINGS)
        key = tuple(language.messages), language.meanings.tobytes(), repr(language.attributes), tuple(language.symbols)
        if key not in self._dictionaries:
            self._dictionaries = {key: induce_morphemes(language)}
        phrasebook = Phrasebook(self._dictionaries[key], scene.game.attributes, language.symbols)
        values: dict[str, Value] = {}
        for name, agent in zip(PLAY_RESULTS, speakers + listeners):
            try:
                agents = scene.agents | {agent.name: _create_phrasebook_agent(agent, phrasebook)}
                values[name] = replace(trial, scene=replace(scene, agents=agents)).accuracy()["accuracy"]
            except IncompatibleComponentsError as error:
                values[name] = Undefined(str(error).partition(";")[0])
        return values


def _create_phrasebook_agent(agent: Agent, phrasebook: Phrasebook) -> Agent:
    """Return an agent for the role of ``agent``, which speaks or listens with ``phrasebook``."""
    [(kind, trained)] = agent.parts.items()
    setup = replace(trained.setup, game=None)  # Without a game, the plugins do not read data.morphemes.
    component: PhrasebookSpeaker | PhrasebookListener
    if agent.speaker:
        spec = agent.speaker.output
        settings = {"vocabulary": list(spec.labels), "max_length": spec.length, "fixed_length": spec.fixed_length}
        component = PhrasebookSpeaker(setup, type="phrasebook", **settings)
    else:
        component = PhrasebookListener(setup, type="phrasebook")
    component.phrasebook = phrasebook
    return Agent(agent.name, agent.role, agent.show, frozen=True, **{kind: component})
