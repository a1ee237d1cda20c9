"""A plain JAX loop, in which the state is passed along. Run it with KERAS_BACKEND=jax."""

import jax
import jax.numpy as jnp
from corpus import VOCABULARY, windows

import keras_stream_metrics as ksm

train, test = windows(2)
bigrams = jnp.zeros((VOCABULARY, VOCABULARY)).at[train[:, 0], train[:, 1]].add(1)
metrics = ksm.MetricCollection(["hit_rate@1", "hit_rate@10", "mrr"])


@jax.jit
def step(state, bigrams, pairs):
    return metrics.stateless_update_state(state, pairs[:, 1], bigrams[pairs[:, 0]])


state = metrics.stateless_reset_state()
for start in range(0, len(test), 512):
    state = step(state, bigrams, test[start : start + 512])
print({name: round(float(value), 3) for name, value in metrics.stateless_result(state).items()})
