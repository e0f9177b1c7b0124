"""Tree reconstruction error (Andreas, 2019), with addition as the composition function.

Addition is as general here as any linear composition, since each attribute has its own vectors. Fitting the vectors
is then a convex problem for each position. It is solved to convergence, where the papers take gradient steps.
"""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.optimize import linprog, minimize

from emergent import Language, Metric, Undefined, Value
from emergent_builtins.metrics.chance import ChanceConfig, compute_with_chance
from emergent_builtins.metrics.counting import build_contingency_table, build_lookup, factorize_keys, get_key_bound
from emergent_builtins.metrics.preconditions import MAX_ARRAY_SIZE, NO_SYMBOLS, ONE_ATTRIBUTE, get_categorical_meanings
from emergent_builtins.metrics.tokens import Tokens, encode_concepts, encode_meanings


class TreConfig(ChanceConfig):
    """The settings of the metric ``tre``."""

    error: Literal["cross_entropy", "l1"] = "cross_entropy"
    """The reconstruction error. cross_entropy is in bits, with the summed vectors as logits (Korbak et al., 2020).
    l1 is the L1 distance between the sum and the one-hot symbols (Andreas, 2019)."""


class TreeReconstructionError(Metric):
    """``tre`` (>= 0) is the minimum error of predicting a message from a sum of one vector per attribute value.

    It is a mean over messages. Lower values are more compositional.
    """

    config: TreConfig

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return ``tre`` and its chance level. They require two categorical attributes."""
        if isinstance(meanings := get_categorical_meanings(language), Undefined):
            return {"tre": meanings}
        if meanings.shape[1] < 2:
            return {"tre": ONE_ATTRIBUTE}
        tokens = Tokens.from_language(language)
        if not len(tokens.symbols):
            return {"tre": NO_SYMBOLS}
        meaning_ids, row_count = encode_meanings(meanings), len(language.messages)
        row_by_meaning = build_lookup(meaning_ids, np.arange(row_count))
        design = _build_design_matrix(encode_concepts(meanings)[row_by_meaning])
        meaning_count, concept_count = design.shape
        symbol_count = get_key_bound(factorize_keys(tokens.symbols))
        solver_size = max(meaning_count, 25 * concept_count) * symbol_count  # L-BFGS stores about 25 parameter copies.
        array_size = max(solver_size, row_count * get_key_bound(tokens.positions))
        if array_size > MAX_ARRAY_SIZE:
            return {"tre": Undefined(f"it requires {array_size:,} array elements, and the limit is {MAX_ARRAY_SIZE:,}")}
        positions = list(_encode_positions(tokens))
        minimize_error = _minimize_cross_entropy if self.config.error == "cross_entropy" else _minimize_l1_error

        def compute_error(permutation: np.ndarray) -> float:
            counts_by_position = (
                build_contingency_table(meaning_ids[permutation], symbols, (meaning_count, get_key_bound(symbols)))
                for symbols in positions
            )
            return sum(minimize_error(design, counts) for counts in counts_by_position) / row_count

        return compute_with_chance("tre", compute_error, row_count, self.config.shuffles)


def _encode_positions(tokens: Tokens) -> Iterator[np.ndarray]:
    """Yield contiguous IDs of the symbols at each position, shape (rows,). Padding has an ID of its own."""
    padded = np.zeros((get_key_bound(tokens.positions), len(tokens.lengths)), np.int32)
    padded[tokens.positions, tokens.rows] = tokens.symbols + 1
    return map(factorize_keys, padded)


def _build_design_matrix(concepts: np.ndarray) -> sparse.csr_array:
    """Return the multi-hot encoding of the concept IDs of each meaning, shape (meanings, concepts)."""
    meaning_indices = np.arange(len(concepts)).repeat(concepts.shape[1])
    return sparse.csr_array((np.ones(concepts.size), (meaning_indices, concepts.ravel())))


def _minimize_cross_entropy(design: sparse.csr_array, counts: np.ndarray) -> float:
    """Fit a logistic regression to ``counts``, shape (meanings, symbols), and return its total loss in bits."""
    totals = counts.sum(1, keepdims=True)
    concept_count = design.shape[1]
    # Precondition by 1 / sqrt(frequency), so that rare and frequent concepts converge at the same rate.
    scaled = design @ sparse.dia_array(((design.T @ totals).T ** -0.5, [0]), shape=(concept_count, concept_count))
    transposed = scaled.T.tocsr()

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = scaled @ parameters.reshape(concept_count, -1)
        logits -= logits.max(1, keepdims=True)
        exp_logits = np.exp(logits)
        normalizers = exp_logits.sum(1, keepdims=True)
        loss = np.vdot(totals, np.log(normalizers)) - np.vdot(counts, logits)
        return float(loss), (transposed @ (exp_logits * (totals / normalizers) - counts)).ravel()

    initial = np.zeros(concept_count * counts.shape[1])
    options = {"ftol": 1e-10, "gtol": 1e-7}
    result = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", options=options)
    return float(result.fun / np.log(2))


def _minimize_l1_error(design: sparse.csr_array, counts: np.ndarray) -> float:
    """Return the minimum total L1 error. Each symbol's indicator is fitted separately, by the dual linear program.

    The dual gives each row a weight in [-1, 1], such that the weights of each concept's rows sum to 0. The maximum
    total weight of the rows that have the symbol equals the minimum error.
    """
    totals, error = counts.sum(1), 0.0
    for symbol_counts in counts.T:
        has_symbol, has_other = symbol_counts > 0, symbol_counts < totals
        # Identical rows share one variable, whose bound is their count.
        bounds = np.concatenate([symbol_counts[has_symbol], (totals - symbol_counts)[has_other]])
        costs = np.repeat([-1.0, 0.0], [has_symbol.sum(), has_other.sum()])
        constraints = sparse.vstack([design[has_symbol], design[has_other]]).T
        result = linprog(costs, A_eq=constraints, b_eq=np.zeros(design.shape[1]), bounds=np.stack([-bounds, bounds], 1))
        error += abs(result.fun)
    return error
