"""Infers a split from the name of a directory, a file or an array."""

import re
from collections.abc import Iterable

Location = tuple[str, ...]
"""The names of the directories, the file and the array that contain an item, from the outermost."""

SPLIT_SYNONYMS = {
    "train": ["train", "training", "trn", "trainval"],
    "validation": ["val", "valid", "validate", "validation"],
    "development": ["dev", "devel", "development"],
    "test": ["test", "tests", "testing", "tst", "eval", "evaluation", "heldout", "holdout", "unseen"],
}
SUFFIXES = ["set", "data", "split"]
"""The suffixes that a synonym may have, as in trainset."""
SPLIT_WORDS = {
    synonym + suffix: "validation" if split == "development" else split
    for split, synonyms in SPLIT_SYNONYMS.items()
    for synonym in synonyms
    for suffix in ["", *SUFFIXES]
}
"""Maps each lowercase word that names a split to train, validation or test."""


def join_held_out(name: str) -> str:
    """Rewrite spellings such as held_out and "hold out" in a lowercase name as one word."""
    return re.sub(r"(held|hold)[ _]out", r"\1out", name)


def tokenize_name(name: str) -> list[str]:
    """Split a name into lowercase words and numbers: both x_train2 and XTrain2 give x, train and 2."""
    tokens = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)
    return join_held_out(" ".join(tokens).lower()).split()


def infer_split(names: Iterable[str]) -> str | None:
    """Return the split of the first name that mentions exactly one, or None. Pass directories before their files."""
    for name in names:
        splits = {SPLIT_WORDS[token] for token in tokenize_name(name) if token in SPLIT_WORDS}
        if len(splits) == 1:
            return splits.pop()
    return None
