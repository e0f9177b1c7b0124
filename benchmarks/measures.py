"""Measures the CPU time and peak memory of the default language metrics, and compares others with references.

Run it with OMP_NUM_THREADS=1. Reference implementations that are not packages must be checked out in one directory,
under their repository names: bcarmeli/cbm, jacobandreas/tre, tomekkorbak/measuring-non-trivial-compositionality,
nogazs/ib-color-naming, facebookresearch/measuring-emergent-comm and lgalke/easy2deeplearn. They require jsonlines,
tabulate and mantel.
"""

import argparse
import itertools
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np

import emergent
from emergent import Language

DEFAULT_METRICS = "topsim", "disentanglement", "information", "usage", "redundancy"
SIZES = {
    "625 messages of 5 symbols": (625, 5, 0),
    "501 messages of 5 symbols": (501, 5, 0),
    "62 messages of 5 symbols": (62, 5, 0),
    "100,000 messages of 10 symbols": (100_000, 10, 0),
    "1,000 messages of 1,000 symbols": (1000, 1000, 0),
    "5,000 vectors of 512 features": (5000, 5, 512),
    "10,000 vectors of 512 features": (10_000, 5, 512),
}
"""The message count, message length and feature count of each language."""
Comparison = tuple[str, Callable[[], float], Callable[[], float]]
"""A label, and the functions that compute the value with emergent and with the reference implementation."""


def enumerate_meanings(attributes: int, values: int) -> np.ndarray:
    """Return all meanings, with shape (values ** attributes, attributes)."""
    return np.array(list(itertools.product(range(values), repeat=attributes)))


def sample_meanings(count: int) -> np.ndarray:
    """Return ``count`` meanings with 4 attributes of 5 values. They repeat only if ``count`` exceeds 625."""
    return enumerate_meanings(4, 5)[np.random.default_rng(0).permutation(max(count, 625))[:count] % 625]


def make_noisy_messages(meanings: np.ndarray, length: int, noise: float = 0.3) -> np.ndarray:
    """Return messages in which each position copies an attribute, or is random with probability ``noise``."""
    generator, shape = np.random.default_rng(0), (len(meanings), length)
    symbols = meanings[:, np.arange(length) % meanings.shape[1]]
    return np.where(generator.random(shape) < noise, generator.integers(meanings.max() + 1, size=shape), symbols)


def make_language(messages: np.ndarray, meanings: np.ndarray | None = None) -> Language:
    """Return the language of integer arrays ``messages`` and ``meanings``, with their indices as labels."""

    def make_labels(indices: np.ndarray) -> list[str]:
        return [str(index) for index in range(indices.max() + 1)]

    attributes = (
        {} if meanings is None else {str(index): make_labels(column) for index, column in enumerate(meanings.T)}
    )
    return Language(list(map(tuple, messages.tolist())), meanings, make_labels(messages), attributes)


def measure_cpu_time(function: Callable[[], Any], repeats: int) -> tuple[Any, list[float]]:
    """Call ``function`` ``repeats`` times, and return its last result and the CPU seconds of each call."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        value = function()
        seconds.append(time.process_time() - start)
    return value, seconds


def format_range(seconds: list[float]) -> str:
    """Format the median, minimum and maximum of ``seconds``."""
    return f"{statistics.median(seconds):.3g} ({min(seconds):.3g} to {max(seconds):.3g})"


def measure_default_metrics(count: int, length: int, features: int, repeats: int) -> tuple[list[float], int]:
    """Return the CPU seconds of each repeat, and the peak memory of this process in MB."""
    meanings = sample_meanings(count)
    language = make_language(make_noisy_messages(meanings, length), meanings)
    if features:
        vectors = np.random.default_rng(0).standard_normal((count, features), np.float32)
        language = replace(
            make_language(make_noisy_messages(meanings, length), np.arange(count)[:, None]), features=vectors
        )
    metrics = [emergent.create("metric", name) for name in DEFAULT_METRICS]
    seconds = measure_cpu_time(lambda: [metric.of_language(language) for metric in metrics], repeats)[1]
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def bind_metric(name: str, key: str, language: Language, **settings: Any) -> Callable[[], float]:
    """Return a function that computes the result ``key`` of a metric. Like the references, it skips chance levels."""
    metric = emergent.create("metric", {"type": name, "shuffles": 0, **settings})
    return lambda: metric.of_language(language)[key]


def make_protocol(messages: np.ndarray, meanings: np.ndarray) -> dict[Any, str]:
    """Return a language in Korbak's format: a dict from a tree of concepts to a word."""
    concepts = ([f"{attribute}={value}" for attribute, value in enumerate(row)] for row in meanings)
    trees = (reduce(lambda left, right: (left, right), row) for row in concepts)  # type: ignore[arg-type,return-value]
    return {tree: "".join(chr(97 + symbol) for symbol in message) for tree, message in zip(trees, messages)}


def compare_with_packages() -> Iterator[Comparison]:
    """Yield the comparisons whose references are installed packages."""
    from emlangkit.metrics import has
    from sklearn.metrics import adjusted_mutual_info_score

    meanings = sample_meanings(10_000)
    messages = make_noisy_messages(meanings, 4)
    labels = meanings @ 5 ** np.arange(4), messages @ 5 ** np.arange(4)
    yield (
        "`ami`, 10,000 messages, against scikit-learn",
        bind_metric("ami", "ami", make_language(messages, meanings)),
        lambda: adjusted_mutual_info_score(*labels),
    )

    words = np.random.default_rng(0).integers(8, size=(4, 5, 3))
    sentences = words[np.arange(4), messages[:2000]].reshape(2000, 12)

    def count_segments() -> float:
        boundaries = has.compute_boundaries(sentences, has.compute_branching_entropy(*has.has_init(sentences)), 0.8)
        return len(set(has.compute_segments(sentences, boundaries)[1]) - {()})

    yield (
        "`distinct_segments`, 2,000 messages, against emlangkit",
        bind_metric("segmentation", "distinct_segments", make_language(sentences)),
        count_segments,
    )


def compare_structure_metrics() -> Iterator[Comparison]:
    """Yield the comparisons of compositionality metrics."""
    import evals2
    import mantel
    from concept_best_match import ConceptBestMatch
    from metrics.context_independence import ContextIndependence
    from metrics.tre import AdditiveComposition, TreeReconstructionError
    from scipy.spatial.distance import pdist

    meanings = enumerate_meanings(4, 10)
    messages = make_noisy_messages(meanings, 4) + 10 * np.arange(4)
    language, words = make_language(messages, meanings), make_protocol(messages, meanings)
    dotted = [[".".join(map(str, row)) for row in pair] for pair in zip(messages, meanings + 10 * np.arange(4))]
    yield (
        "`cbm`, 10,000 messages, against Carmeli's",
        bind_metric("cbm", "cbm", language),
        lambda: float(ConceptBestMatch(dotted, words_eos=False).calc_best_match()["Match_score"]),
    )
    yield (
        "`context_independence`, 10,000 messages, against Korbak's",
        bind_metric("context_independence", "context_independence", language),
        lambda: ContextIndependence(40).measure(words),
    )

    small_meanings = enumerate_meanings(2, 5)
    small_messages = make_noisy_messages(small_meanings, 3, noise=0.6) % 3
    small_language, trees = make_language(small_messages, small_meanings), make_protocol(small_messages, small_meanings)
    yield (
        "`tre`, 25 messages, against Korbak's",
        bind_metric("tre", "tre", small_language),
        lambda: TreeReconstructionError(10, 3, AdditiveComposition).measure(trees) / 25 / np.log(2),
    )
    one_hots = list(np.eye(3)[small_messages].reshape(25, -1))
    yield (
        "`tre` with L1, 25 messages, against Andreas's",
        bind_metric("tre", "tre", small_language, error="l1"),
        lambda: statistics.fmean(evals2.evaluate(one_hots, list(trees), lambda a, b: a + b, evals2.L1Dist(), True)),
    )

    mantel_meanings = enumerate_meanings(4, 5)
    mantel_messages = make_noisy_messages(mantel_meanings, 5)
    yield (
        "Mantel's test, 625 messages and 999 shuffles, against `mantel`",
        bind_metric(
            "topsim",
            "topsim",
            make_language(mantel_messages, mantel_meanings),
            message_distance="hamming",
            permutations=999,
        ),
        lambda: (
            mantel.test(
                pdist(mantel_meanings, "hamming"), pdist(mantel_messages, "hamming"), 999, "spearman", "upper"
            ).r
        ),
    )


def compare_colour_metrics() -> Iterator[Comparison]:
    """Yield the comparison of the information-bottleneck accuracy."""
    sys.modules["src.figures"] = sys.modules["skimage"] = MagicMock()  # Only its plots use these.
    from scipy.spatial.distance import cdist
    from scipy.special import softmax
    from src.ib_naming_model import IBNamingModel

    generator = np.random.default_rng(0)
    colours, chips = generator.normal(0, 30, (330, 3)), np.arange(330).repeat(25)
    terms: Any = (generator.normal(colours[chips], 10) @ generator.normal(size=(3, 11))).argmax(1)
    language = replace(make_language(terms[:, None], chips[:, None]), features=colours[chips])

    def compute_reference() -> float:
        beliefs = softmax(-cdist(colours, colours, "sqeuclidean") / (2 * 8**2), axis=1)
        naming = np.bincount(chips * 11 + terms, minlength=330 * 11).reshape(330, 11) / 25
        return IBNamingModel(np.full(330, 1 / 330), beliefs, np.ones(1), np.ones((2, 1)), None).accuracy(naming)

    yield (
        "`ib_accuracy`, 330 colours, against Zaslavsky's",
        bind_metric("bottleneck", "ib_accuracy", language, sigma=8),
        compute_reference,
    )


def compare_causal_influence() -> Iterator[Comparison]:
    """Yield the comparison of causal influence.

    Each implementation is timed on its own agents, which are of equal size. The reference value is Lowe's formula
    applied to the answers of emergent's listener.
    """
    import eval as lowe
    import torch
    from mcg import MCG
    from models import ReinforceCommAgent

    experiment = {
        "steps": 1000,
        "threads": 1,
        "game": {"attributes": 1, "values": 4, "test": 0, "validation": 0},
        "speaker": {"type": "linear", "hidden": 40, "vocabulary": 4, "max_length": 1, "fixed_length": True},
        "listener": {"type": "linear", "hidden": 40},
    }
    with tempfile.TemporaryDirectory() as directory:
        (scene,) = emergent.run(experiment, out=Path(directory) / "run").scenes().values()
    trial = emergent.Trial(scene, "all")
    metric = emergent.create("metric", {"type": "causal_influence", "rounds": 1000})
    answers = next(trial.rounds(4)).answers[-1].scores[:, 0].double().softmax(-1).numpy()
    game = MCG(n_comm=4, game="random", n_acts=4)
    step = game.step_c_single
    game.step_c_single = lambda *move: (step(*move), None)  # Its caller expects a pair.
    agents = [ReinforceCommAgent(n_inp=game.n_obs, n_hid=40, n_out=4, n_comm=4)] * 2

    @torch.no_grad()
    def compute_reference() -> float:
        for _ in range(500):  # Each game has two listeners.
            game.reset()
            for probabilities in lowe.get_p_a_given_do_c(agents, game):
                lowe.calc_cic(probabilities, np.full(4, 0.25), 4, 4)
        # The reference computes p(answer) as a mean instead of a sum, which adds log(message count).
        return (lowe.calc_cic(answers, np.full(4, 0.25), 4, 4) - np.log(4)) / np.log(2)

    yield (
        "`causal_influence`, 1,000 rounds, against Lowe's",
        lambda: metric.of_play(trial)["causal_influence"],
        compute_reference,
    )


def compute_structure_score_error(file: Path) -> float:
    """Return the maximum absolute difference from the published structure scores of ten artificial languages."""
    import pandas as pd

    settings = {"correlation": "pearson", "message_distance": "edit_over_longer"}
    metrics = {"topsim": settings | {"meaning_distance": {"Angle": "circular"}}}
    differences = []
    for _, rows in pd.read_csv(file).groupby("InputCondition"):
        value = emergent.analyze(list(map(list, rows.Word)), rows[["Shape", "Angle"]], metrics=metrics)["topsim"]
        differences.append(abs(value - rows.StructureScore.iloc[0]))
    return max(differences)


def print_defaults(repeats: int) -> None:
    """Print the time and memory of the default metrics for each of `SIZES`, measured in a new process."""
    print("| Language | Seconds | Peak MB |\n| --- | --- | --- |")
    for name, size in SIZES.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            seconds, megabytes = executor.submit(measure_default_metrics, *size, repeats).result()
        print(f"| {name} | {format_range(seconds)} | {megabytes} |", flush=True)


def print_references(checkouts: Path | None, repeats: int) -> None:
    """Print values and times beside those of the references. Without ``checkouts``, only packages are compared."""
    groups = [compare_with_packages]
    if checkouts:
        repositories = "cbm", "tre", "measuring-non-trivial-compositionality", "ib-color-naming"
        subdirectories = (*repositories, "measuring-emergent-comm/measuring_emergent_comm")
        sys.path += [str(checkouts / name) for name in subdirectories]
        groups += [compare_structure_metrics, compare_colour_metrics, compare_causal_influence]
        error = compute_structure_score_error(checkouts / "easy2deeplearn/data/input_languages.csv")
        print(f"Structure scores are within {error:.1g}")
    print("| Measure | Our value | Theirs | Our seconds | Theirs | Ratio |\n" + "| --- " * 6 + "|")
    for group in groups:
        for name, *functions in group():
            (value, seconds), (reference_value, reference_seconds) = (
                measure_cpu_time(function, repeats) for function in functions
            )
            ratio = statistics.median(reference_seconds) / statistics.median(seconds)
            times = f"{format_range(seconds)} | {format_range(reference_seconds)}"
            print(f"| {name} | {value:.4g} | {reference_value:.4g} | {times} | {ratio:.3g}× |")


def main() -> None:
    """Print the table that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["defaults", "references"])
    parser.add_argument("--checkouts", type=Path, help="the directory that contains the reference repositories")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.table == "defaults":
        print_defaults(options.repeats)
    else:
        print_references(options.checkouts, options.repeats)


if __name__ == "__main__":
    main()
