"""Builds a vocabulary from syllable templates such as CV. Each syllable is one symbol, so every message is valid."""

import itertools
import math
import re

Templates = dict[str, str | list[str]]
MAX_SYLLABLES = 100_000
MAX_SUGGESTED_FORMS = 16


def expand_templates(config: Templates) -> list[str]:
    """Return every syllable that the templates allow.

    Args:
        config: The templates under the key ``templates``, and the phones of each letter under that letter.

    Raises:
        ValueError: There is no template, a template has parentheses, a letter is undefined or unused, or there are
            more than `MAX_SYLLABLES` syllables.
    """
    phones_by_letter = {key: [value] if isinstance(value, str) else value for key, value in config.items()}
    templates = phones_by_letter.pop("templates", [])
    if not templates or not all(templates):
        raise ValueError('needs non-empty templates, as in { templates = ["CV"], C = ["p", "t"], V = ["a", "i"] }')
    letters = set("".join(templates))
    if "(" in letters and "(" not in phones_by_letter:
        forms = ", ".join(f'"{form}"' for template in templates for form in _expand_optional_parts(template))
        raise ValueError(f"a template cannot have optional parts; list each form, as in templates = [{forms}]")
    for letter in sorted(letters):
        if not phones_by_letter.get(letter):
            raise ValueError(f"the template letter '{letter}' has no phones; list them, as in {letter} = [...]")
    if unused_letters := phones_by_letter.keys() - letters:
        raise ValueError(f"no template has the letter '{min(unused_letters)}'; remove it")
    slots_by_template = [[phones_by_letter[letter] for letter in template] for template in templates]
    syllable_count = sum(math.prod(map(len, slots)) for slots in slots_by_template)
    if syllable_count > MAX_SYLLABLES:
        raise ValueError(
            f"the templates allow {syllable_count:,} syllables, and the maximum is {MAX_SYLLABLES:,}; use fewer phones"
        )
    return ["".join(phones) for slots in slots_by_template for phones in itertools.product(*slots)]


def _expand_optional_parts(template: str) -> list[str]:
    """Return the first forms of a template with parts in parentheses, such as CV and CVC for CV(C)."""
    parts = re.findall(r"\(([^()]*)\)|([^()]+)", template)
    alternatives = [[required] if required else ["", optional] for optional, required in parts]
    forms = map("".join, itertools.islice(itertools.product(*alternatives), MAX_SUGGESTED_FORMS))
    return list(dict.fromkeys(filter(None, forms)))
