"""The sections that show a language's morphemes, and its messages glossed with them."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from emergent import (
    Analysis,
    Language,
    ReportSection,
    Run,
    TeamGame,
    UserError,
    gloss_language,
    induce_morphemes,
    measure_coverage,
)
from emergent_builtins.report import render_template
from emergent_builtins.report.run.lexicon_entries import Lexicon

MAX_ROWS = 2000
"""The maximum number of entries on a page, and of glossed messages, summed over all groups."""
MAX_SEGMENTS = 4000
"""The maximum number of glossed segments on a page. A browser takes many seconds to lay out ten times as many."""
MAX_GROUPS = 20


class DictionarySection(ReportSection):
    """The morphemes of a run's lexicon."""

    title = "Dictionary"
    position = 22

    def html(self, run: Run) -> str:
        """Return the section, or an empty string if the meanings have no attributes other than identifiers."""
        metadata = run.info.get("lexicon", {})
        try:
            if isinstance(run.game, TeamGame):  # Its messages are not one per meaning.
                return ""
            identifiers = run.game.identifiers
        except UserError:
            identifiers = metadata.get("identifiers", ())
        language = _convert_lexicon(Lexicon.from_run(run)).without(identifiers)
        speakers = metadata.get("speakers", [])
        footnote = f"This is the language of {speakers[0]}. " if len(speakers) > 1 else ""
        footnote += "The metric morphemes tests the dictionary in play with the trained agents."
        return _render_dictionaries({"": language}, footnote)


class LanguageDictionarySection(ReportSection):
    """The morphemes of each group's language."""

    title = "Dictionary"
    about = "language"
    position = 22

    def html(self, run: Analysis) -> str:
        """Return the dictionaries of at most `MAX_GROUPS` groups, evenly spaced from the first to the last."""
        groups = list(run.languages)
        shown_groups = [groups[index] for index in np.linspace(0, len(groups) - 1, MAX_GROUPS).round().astype(int)]
        languages = {f"{run.by} = {group}" if run.by else "": run.languages[group] for group in shown_groups}
        footnote = f"{MAX_GROUPS} of the {len(groups):,} groups are shown." if len(groups) > MAX_GROUPS else ""
        return _render_dictionaries(languages, footnote)


def _convert_lexicon(lexicon: Lexicon) -> Language:
    symbol_indices: dict[str, int] = {}
    messages, turn_lengths = [], []
    for word in lexicon.words:
        turns = [list(names) for is_separator, names in groupby(word.split(), "|".__eq__) if not is_separator]
        messages.append(tuple(symbol_indices.setdefault(name, len(symbol_indices)) for turn in turns for name in turn))
        turn_lengths.append(tuple(map(len, turns)))
    meanings = np.array(lexicon.meanings) if lexicon.attributes else None
    return Language(messages, meanings, list(symbol_indices), lexicon.attributes, turn_lengths)


def _render_dictionaries(languages: Mapping[str, Language], footnote: str) -> str:
    dictionaries = {
        title: _describe_dictionary(language, MAX_ROWS // len(languages), MAX_SEGMENTS // len(languages))
        for title, language in languages.items()
        if language.meanings is not None and any(language.messages)
    }
    return render_template("dictionary.html", dictionaries=dictionaries, footnote=footnote) if dictionaries else ""


def _describe_dictionary(language: Language, max_rows: int, max_segments: int) -> dict[str, Any]:
    """Return the variables of dictionary.html for one language, with its ``max_rows`` most used morphemes."""
    dictionary = induce_morphemes(language)
    glosses = gloss_language(language, dictionary)
    segment_totals = np.cumsum([len(gloss.segments) for gloss in glosses[:max_rows]])
    shown_glosses = glosses[: max(int((segment_totals <= max_segments).sum()), 1)]
    shown_morphemes = set(sorted(dictionary.morphemes, key=lambda morpheme: -morpheme.weight)[:max_rows])
    return {
        "morphemes": [morpheme for morpheme in dictionary.morphemes if morpheme in shown_morphemes],
        "morpheme_count": len(dictionary.morphemes),
        "glosses": shown_glosses,
        "glossed_count": sum(gloss.row_count for gloss in shown_glosses),
        "message_count": len(language.messages),
        "coverage": measure_coverage(glosses),
    }
