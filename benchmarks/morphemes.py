"""Compares `emergent.induce_morphemes` with CSAR, on the synthetic languages of CSAR's own generator.

    python benchmarks/morphemes.py CSAR_CHECKOUT [--sample 64] [--large]

The checkout is of github.com/brendon-boldt/csar. It imports numba, nltk, morfessor, tokenizers and Levenshtein.
CSAR takes seconds per language, so it runs on a random sample of the grid, and its results are cached in ``--cache``.
"""

import argparse
import importlib
import json
import logging
import random
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any, NamedTuple

import numpy as np

import emergent

Observations = Sequence[tuple[tuple[int, ...], frozenset[str]]]
"""Pairs of a message and its atoms, which CSAR's generator names ATTRIBUTE_VALUE."""
UNLIMITED = 999_999
"""The limit on the sizes of forms and meanings in CSAR's published runs."""
LARGE_LANGUAGES: dict[str, dict[str, Any]] = {
    "plain": {},
    "free order": {"shuffle": True},
    "synonyms": {"forms_per_meaning": 3},
}
"""The settings of the languages with 100,000 messages, each with 4 x 4 values and forms of 1 to 4 of 50 symbols."""


class Result(NamedTuple):
    """The outcome of one induction."""

    f1: float
    cpu_seconds: float


def measure_csar(dataset: Any) -> Result:
    """Run CSAR on one of its datasets, with the settings of its published runs."""
    observations, pipeline = dataset.get_observations(), importlib.import_module("src.induction").CsarPipeline
    start = time.process_time()
    morphemes = pipeline(observations, max_ngram=UNLIMITED, max_semcomps=UNLIMITED).induce()
    cpu_seconds = time.process_time() - start
    return Result(compute_f1(dataset, morphemes), cpu_seconds)


def measure_emergent(dataset: Any) -> Result:
    """Run `emergent.induce_morphemes` on one of CSAR's datasets. Like CSAR, it is timed from its own input format."""
    language = convert_observations(dataset.get_observations())
    start = time.process_time()
    morphemes = emergent.induce_morphemes(language).morphemes
    cpu_seconds = time.process_time() - start
    pairs = [(tuple(map(int, form)), [value for _, value in meaning]) for form, meaning, *_ in morphemes]
    return Result(compute_f1(dataset, pairs), cpu_seconds)


def compute_f1(dataset: Any, morphemes: Any) -> float:
    """Return the exact F1 of pairs of a form and a meaning, by CSAR's own function."""
    return importlib.import_module("src.util").inventory_similarity(dataset.get_morphemes(), morphemes, exact=True)[2]


def convert_observations(observations: Observations) -> emergent.Language:
    """Return the language of ``observations``. If a meaning may have any set of atoms, each atom is an attribute."""
    row_by_meaning: dict[frozenset[str], int] = {}
    rows = [row_by_meaning.setdefault(meaning, len(row_by_meaning)) for _, meaning in observations]
    attributes: dict[str, list[str]] = {}
    atoms = sorted(frozenset().union(*row_by_meaning))
    has_attributes = len({atom.partition("_")[0] for atom in atoms}) > 1
    for atom in atoms:
        attributes.setdefault(atom.partition("_")[0] if has_attributes else atom, ["absent"]).append(atom)
    meanings = [
        [next((index for index, value in enumerate(values) if value in meaning), 0) for values in attributes.values()]
        for meaning in row_by_meaning
    ]
    messages = [message for message, _ in observations]
    symbols = list(map(str, range(max(map(max, set(messages))) + 1)))
    return emergent.Language(messages, np.array(meanings)[rows], symbols, attributes)


def load_csar_result(name: str, dataset: Any, cache_path: Path) -> Result:
    """Return CSAR's result for ``dataset``, from the JSON file ``cache_path`` if that has the key ``name``."""
    cache = json.loads(cache_path.read_text()) if cache_path.exists() else {}
    if name not in cache:
        cache[name] = measure_csar(dataset)
        cache_path.write_text(json.dumps(cache))
    return Result(*cache[name])


def print_summary(title: str, results: Sequence[Result]) -> None:
    """Print the mean F1 with its standard error, and the mean CPU time."""
    scores, seconds = zip(*results)
    error = stdev(scores) / len(scores) ** 0.5
    print(f"{title:<44} {len(scores):>5} languages  F1 {fmean(scores):.3f} ± {error:.3f}  {fmean(seconds):.3f} s")


def compare_on_grid(sample_size: int, seed_count: int, cache_path: Path) -> None:
    """Print both results for ``sample_size`` random settings, and emergent's for ``seed_count`` seeds of all."""
    grid = list(enumerate(importlib.import_module("src.generation.dataset_list").get_dataset_args()))
    random.Random(0).shuffle(grid)
    sample = {
        setting.name: setting.pdataset(seed=[0, index], **setting.pd_args) for index, setting in grid[:sample_size]
    }
    csar_results = [load_csar_result(name, dataset, cache_path) for name, dataset in sample.items()]
    results = [measure_emergent(dataset) for dataset in sample.values()]
    print_summary("CSAR, sample", csar_results)
    print_summary("emergent, sample", results)
    pairs = list(zip(results, csar_results))
    speedups = [csar.cpu_seconds / result.cpu_seconds for result, csar in pairs]
    print(f"speed-up per language: median {median(speedups):.1f}, from {min(speedups):.1f} to {max(speedups):.0f}")
    differences = np.array([result.f1 - csar.f1 for result, csar in pairs])
    print(f"F1 is higher in {(differences > 1e-9).sum()} languages, and lower in {(differences < -1e-9).sum()}")
    results_by_group: dict[str, list[Result]] = {}
    for seed in range(seed_count):
        for index, setting in grid:
            result = measure_emergent(setting.pdataset(seed=[seed, index], **setting.pd_args))
            for group in ("whole grid", f"{setting.pdataset.__name__}, {setting.pd_args['samples']} messages"):
                results_by_group.setdefault(group, []).append(result)
    for group, group_results in sorted(results_by_group.items()):
        print_summary(f"emergent, {group}", group_results)


def compare_on_large_languages(cache_path: Path) -> None:
    """Print both results for each of `LARGE_LANGUAGES`."""
    create_dataset = importlib.import_module("src.generation.procedural").Compositional
    for name, settings in LARGE_LANGUAGES.items():
        dataset = create_dataset(
            seed=0, samples=100_000, attrs=4, vals=4, atoms_per_form=(1, 4), vocab_size=50, **settings
        )
        print(f"{name}, emergent: {measure_emergent(dataset)}", flush=True)
        print(f"{name}, CSAR: {load_csar_result(name, dataset, cache_path)}", flush=True)


def main() -> None:
    """Parse the arguments, and run one comparison."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="the directory of CSAR's repository")
    parser.add_argument("--sample", type=int, default=64, help="the number of the grid's 480 settings that CSAR runs")
    parser.add_argument("--seeds", type=int, default=1, help="the number of seeds of the whole grid for emergent")
    parser.add_argument("--large", action="store_true", help="compare on 100,000 messages instead of on the grid")
    parser.add_argument("--cache", type=Path, default=Path("csar-results.json"), help="the file of CSAR's results")
    options = parser.parse_args()
    sys.path.insert(0, str(options.checkout))
    logging.disable(logging.INFO)
    warm_up = importlib.import_module("src.generation.procedural").Compositional(seed=0, samples=20)
    measure_csar(warm_up)  # Excludes numba's compilation, and both programs' imports, from the times.
    measure_emergent(warm_up)
    if options.large:
        compare_on_large_languages(options.cache)
    else:
        compare_on_grid(options.sample, options.seeds, options.cache)


if __name__ == "__main__":
    main()
