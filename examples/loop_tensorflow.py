"""A plain TensorFlow loop. Run it with KERAS_BACKEND=tensorflow."""

import tensorflow as tf
from corpus import VOCABULARY, windows

import keras_stream_metrics as ksm

train, test = windows(2)
bigrams = tf.scatter_nd(train, tf.ones(len(train)), (VOCABULARY, VOCABULARY))
metrics = ksm.MetricCollection(["hit_rate@1", "hit_rate@10", "mrr"])


@tf.function
def step(pairs):
    metrics.update_state(pairs[:, 1], tf.gather(bigrams, pairs[:, 0]))


for pairs in tf.data.Dataset.from_tensor_slices(test).batch(512):
    step(pairs)
print({name: round(float(value), 3) for name, value in metrics.result().items()})
