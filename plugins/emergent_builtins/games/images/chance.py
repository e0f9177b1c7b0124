"""Chance levels: the best score of a listener that gets no message, and knows only the candidates' classes.

The listener scores each candidate independently, as the heads do. ``class_sizes`` is the number of images in each
class of a split, shape (classes,).
"""

import numpy as np


def compute_class_chance(class_sizes: np.ndarray, distractor_count: int) -> float:
    """Return the chance level if no distractor has the target's class. The listener picks the largest class."""
    sizes = _sort_descending(class_sizes)
    total = sizes.sum()
    win_probability = _compute_subset_probability(total - sizes.cumsum(), total - sizes, distractor_count)
    return max(float(sizes @ win_probability / total), 1 / (distractor_count + 1))


def compute_group_chance(class_sizes: np.ndarray, candidate_count: int) -> float:
    """Return the chance level if any candidate of the target's class is correct.

    The listener partitions the classes into tiers by size, and guesses among the candidates of the highest tier that
    is present. A single tier is a uniform guess. Dynamic programming finds the best partition.
    """
    sizes = _sort_descending(class_sizes)
    # Suffix sums over the classes: the images, and the ordered pairs of images that share a class.
    image_counts = np.append(sizes[::-1].cumsum()[::-1], 0)
    pair_counts = np.append((sizes * (sizes - 1))[::-1].cumsum()[::-1], 0)
    # The probability that all candidates are in that suffix.
    p_within = _compute_subset_probability(image_counts, image_counts[0], candidate_count)
    best_scores = np.zeros(len(image_counts))
    for start in reversed(range(len(sizes))):
        ends = slice(start + 1, None)  # Every class at which the next tier could start.
        tier_sizes = image_counts[start] - image_counts[ends]
        p_tier = p_within[start] * tier_sizes / image_counts[start]
        p_target = (p_within[start] - p_within[ends]) / candidate_count
        p_same_class = (pair_counts[start] - pair_counts[ends]) / np.maximum(tier_sizes * (tier_sizes - 1), 1)
        best_scores[start] = (p_target + (p_tier - p_target) * p_same_class + best_scores[ends]).max()
    return float(best_scores[0])


def compute_concept_chance(class_sizes: np.ndarray) -> float:
    """Return the chance level of the concept task, in which half of the images are positive examples.

    The listener accepts the classes that are more probable among the positive examples than among the negative ones.
    """
    p_positive = class_sizes / class_sizes.sum()
    negative_rates = p_positive / (class_sizes.sum() - class_sizes)
    p_negative = class_sizes * (negative_rates.sum() - negative_rates)
    return float(np.maximum(p_positive, p_negative).sum() / 2)


def _sort_descending(class_sizes: np.ndarray) -> np.ndarray:
    """Return the nonzero sizes as floats, in descending order."""
    return np.sort(class_sizes[class_sizes > 0])[::-1].astype(float)


def _compute_subset_probability(subset_sizes: np.ndarray, total: np.ndarray | float, draw_count: int) -> np.ndarray:
    """Return the probability that ``draw_count`` draws without replacement from ``total`` all fall in a subset."""
    probability = np.ones(len(subset_sizes))
    for draw in range(draw_count):
        probability *= np.maximum(subset_sizes - draw, 0) / (total - draw)
    return probability
