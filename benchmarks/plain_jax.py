"""The workload `gru` of packs.py in plain JAX: one training step, vectorized over seeds with vmap, and compiled.

Usage: python benchmarks/plain_jax.py SEEDS...
It has no validation, log or checkpoints. Matrix products use full float32, as in emergent, and then TF32, which is
JAX's default on a GPU. JAX and Optax are not dependencies of this project.
"""

import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import optax

ATTRIBUTES, VALUES, SYMBOLS, LENGTH, HIDDEN, BATCH_SIZE = 4, 5, 5, 5, 256, 128
SPEAKER_EMBEDDING, LISTENER_EMBEDDING, ENTROPY = 5, 30, 0.1
LAYER_SHAPES = {
    "encoder": (ATTRIBUTES * VALUES, HIDDEN),
    "speaker_input_gates": (SPEAKER_EMBEDDING, 3 * HIDDEN),
    "speaker_hidden_gates": (HIDDEN, 3 * HIDDEN),
    "output": (HIDDEN, SYMBOLS),
    "listener_input_gates": (LISTENER_EMBEDDING, 3 * HIDDEN),
    "listener_hidden_gates": (HIDDEN, 3 * HIDDEN),
    "head": (HIDDEN, ATTRIBUTES * VALUES),
}
ADAM = optax.adam(1e-3)
Parameters = dict[str, Any]


def initialize_run(key: Any) -> tuple[Parameters, Any]:
    """Return the initial parameters and optimizer state of one run."""
    keys = iter(jax.random.split(key, len(LAYER_SHAPES) + 2))
    parameters: Parameters = {
        name: (jax.random.uniform(next(keys), shape, minval=-1, maxval=1) / shape[0] ** 0.5, jnp.zeros(shape[1]))
        for name, shape in LAYER_SHAPES.items()
    }
    parameters["start"] = jnp.zeros(SPEAKER_EMBEDDING)
    parameters["speaker_embeddings"] = 0.6 * jax.random.normal(next(keys), (SYMBOLS, SPEAKER_EMBEDDING))
    parameters["listener_embeddings"] = jax.random.normal(next(keys), (SYMBOLS, LISTENER_EMBEDDING))
    return parameters, ADAM.init(parameters)


def apply_linear(layer: Any, inputs: Any) -> Any:
    """Apply ``layer``, a pair of a weight matrix and a bias."""
    return inputs @ layer[0] + layer[1]


def apply_gru(parameters: Parameters, agent: str, inputs: Any, state: Any) -> Any:
    """Return the next hidden state of the GRU cell of ``agent``, "speaker" or "listener"."""
    reset, update, candidate = jnp.split(apply_linear(parameters[f"{agent}_input_gates"], inputs), 3, -1)
    hidden_reset, hidden_update, hidden_candidate = jnp.split(
        apply_linear(parameters[f"{agent}_hidden_gates"], state), 3, -1
    )
    candidate = jnp.tanh(candidate + jax.nn.sigmoid(reset + hidden_reset) * hidden_candidate)
    return candidate + jax.nn.sigmoid(update + hidden_update) * (state - candidate)


def compute_loss(parameters: Parameters, key: Any) -> tuple[Any, Any]:
    """Return the speaker's REINFORCE loss plus the listener's cross-entropy, and the mean reward."""
    key, *sample_keys = jax.random.split(key, LENGTH + 1)
    meanings = jax.random.randint(key, (BATCH_SIZE, ATTRIBUTES), 0, VALUES)
    targets = jax.nn.one_hot(meanings, VALUES)
    speaker = apply_linear(parameters["encoder"], targets.reshape(BATCH_SIZE, -1))
    listener = jnp.zeros((BATCH_SIZE, HIDDEN))
    inputs, log_probability, entropy = parameters["start"], 0.0, 0.0
    for sample_key in sample_keys:
        speaker = apply_gru(parameters, "speaker", inputs, speaker)
        policy = jax.nn.log_softmax(apply_linear(parameters["output"], speaker))
        symbols = jax.nn.one_hot(jax.random.categorical(sample_key, policy), SYMBOLS)
        log_probability += (symbols * policy).sum(1)
        entropy -= (jnp.exp(policy) * policy).sum(1) / LENGTH
        inputs = symbols @ parameters["speaker_embeddings"]
        listener = apply_gru(parameters, "listener", symbols @ parameters["listener_embeddings"], listener)
    answers = jax.nn.log_softmax(apply_linear(parameters["head"], listener).reshape(targets.shape))
    reward = (answers.argmax(-1) == meanings).mean(1)
    objective = (reward - reward.mean()) * log_probability + ENTROPY * entropy + (answers * targets).sum(-1).mean(1)
    return -objective.mean(), reward.mean()


def train_step(parameters: Parameters, state: Any, key: Any) -> tuple[Parameters, Any, Any, Any]:
    """Return the updated parameters, optimizer state and random key, and the mean reward."""
    key, loss_key = jax.random.split(key)
    gradients, reward = jax.grad(compute_loss, has_aux=True)(parameters, loss_key)
    updates, state = ADAM.update(gradients, state)
    return optax.apply_updates(parameters, updates), state, key, reward


def measure_throughput(seed_count: int, steps: int = 300) -> str:
    """Train ``seed_count`` runs for ``steps`` steps, and return a line with the throughput and the compile time."""
    keys = jax.random.split(jax.random.key(0), seed_count)
    batched_step = jax.jit(jax.vmap(train_step), donate_argnums=(0, 1))
    started_at = time.perf_counter()
    parameters, state, keys, reward = jax.block_until_ready(
        batched_step(*jax.jit(jax.vmap(initialize_run))(keys), keys)
    )
    compiled_at = time.perf_counter()
    for _ in range(steps):
        parameters, state, keys, reward = batched_step(parameters, state, keys)
    mean_reward = float(reward.mean())
    rate = seed_count * steps / (time.perf_counter() - compiled_at)
    compile_s = compiled_at - started_at
    return f"{rate:,.0f} run-steps/s, after {compile_s:.0f} s to compile; reward {mean_reward:.2f} at step {steps}"


if __name__ == "__main__":
    for count in map(int, sys.argv[1:]):
        for precision in ("float32", "tensorfloat32"):
            with jax.default_matmul_precision(precision):
                print(f"JAX, {count} seeds, {precision}: {measure_throughput(count)}", flush=True)
