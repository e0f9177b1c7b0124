"""The information bottleneck curve: the maximum accuracy at each complexity (Tishby et al., 1999).

All meanings M are equally likely. ``beliefs`` is p(U | M), shape (meanings, world states). ``encoder`` is q(W | M),
shape (meanings, words). Complexity and accuracy are in bits.
"""

import numpy as np
from scipy.spatial.distance import cdist

from emergent_builtins.metrics.information.entropy import compute_information_from_joint

BETAS = 1 + np.geomspace(30, 0.002, 100)
"""The annealing schedule of beta, the weight of accuracy relative to complexity."""
MAX_ITERATIONS, TOLERANCE = 300, 1e-6
MIN_PROBABILITY = 1e-30
"""Keeps logarithms finite, and products out of the subnormal range, in which arithmetic is slow."""


def build_gaussian_beliefs(vectors: np.ndarray, sigma: float) -> np.ndarray:
    """Return a Gaussian around each of ``vectors``, normalized over all of them, shape (meanings, meanings)."""
    beliefs = np.exp(-cdist(vectors, vectors, "sqeuclidean") / (2 * sigma**2)) + MIN_PROBABILITY
    return beliefs / beliefs.sum(1, keepdims=True)


def compute_ib_point(encoder: np.ndarray, beliefs: np.ndarray) -> tuple[float, float]:
    """Return the complexity I(M; W) and the accuracy I(W; U) of ``encoder``."""
    return compute_information_from_joint(encoder), compute_information_from_joint(encoder.T @ beliefs)


def compute_optimal_curve(beliefs: np.ndarray) -> np.ndarray:
    """Return (complexity, accuracy) points on the optimal curve, by increasing complexity, shape (points, 2).

    This uses reverse annealing, as in Zaslavsky et al. (2018): it starts with one word per meaning, and each beta
    starts from the solution of the previous, larger one. Each point is achieved by an encoder, so the result is a lower
    bound on the true curve.
    """
    encoder = np.eye(len(beliefs))
    points = [(0.0, 0.0), compute_ib_point(encoder, beliefs)]
    for beta in BETAS:
        encoder = _merge_synonyms(_optimize_encoder(encoder, beliefs, beta))
        points.append(compute_ib_point(encoder, beliefs))
    return np.array(sorted(points))


def compute_accuracy_gap(curve: np.ndarray, complexity: float, accuracy: float) -> float:
    """Return the accuracy of ``curve`` at ``complexity``, by linear interpolation, minus ``accuracy``."""
    return float(np.interp(complexity, curve[:, 0], curve[:, 1])) - accuracy


def _optimize_encoder(encoder: np.ndarray, beliefs: np.ndarray, beta: float) -> np.ndarray:
    """Iterate the self-consistent equations from ``encoder`` until the objective stops increasing."""
    previous_objective = -np.inf
    for _ in range(MAX_ITERATIONS):
        word_weights = encoder.sum(0)
        decoder = encoder.T @ beliefs / word_weights[:, None]
        logits = np.log(word_weights) + beta * beliefs @ np.log(decoder).T
        max_logits = logits.max(1, keepdims=True)
        encoder = np.exp(np.maximum(logits - max_logits, np.log(MIN_PROBABILITY)))
        normalizers = encoder.sum(1, keepdims=True)
        encoder /= normalizers
        objective = (max_logits + np.log(normalizers)).mean()
        if objective - previous_objective < TOLERANCE:
            break
        previous_objective = objective
    return encoder


def _merge_synonyms(encoder: np.ndarray) -> np.ndarray:
    """Drop unused words, and merge words with the same distribution over meanings, to speed up later iterations."""
    encoder = encoder[:, encoder.mean(0) > 1e-7]
    sqrt_posteriors = np.sqrt(encoder / encoder.sum(0))
    first_synonym = (sqrt_posteriors.T @ sqrt_posteriors > 1 - 1e-4).argmax(1)  # By the Bhattacharyya coefficient.
    merged = encoder @ (first_synonym[:, None] == np.unique(first_synonym))
    return merged / merged.sum(1, keepdims=True)
