"""One evaluation in TensorFlow 1, in the same call form here, and as a Keras metric."""

import numpy as np
import tensorflow.compat.v1 as tf1
from corpus import VOCABULARY, windows

import keras_stream_metrics as ksm

train, test = windows(4)
bigrams = np.zeros((VOCABULARY, VOCABULARY), "float32")
np.add.at(bigrams, (train[:, 0], train[:, 1]), 1)
batches = [(runs[:, 1:].astype("int64"), bigrams[runs[:, 0]]) for runs in np.array_split(test, 8)]

# Before: a graph, local variables and a session.
with tf1.Graph().as_default(), tf1.Session() as session:
    labels, scores = tf1.placeholder("int64", (None, 3)), tf1.placeholder("float32", (None, None))
    value, update_op = tf1.metrics.precision_at_k(labels, scores, k=3)
    session.run(tf1.local_variables_initializer())
    for batch_labels, batch_scores in batches:
        session.run(update_op, {labels: batch_labels, scores: batch_scores})
    print(f"TensorFlow 1  {session.run(value):.6f}")

# The smallest change: the same call, run eagerly on any backend.
value, update_op = ksm.v1.precision_at_k(*batches[0], k=3)
for batch_labels, batch_scores in batches:
    update_op(labels=batch_labels, predictions=batch_scores)
print(f"ksm.v1        {value():.6f}")

# After: a metric that `model.compile` takes too. Without `ties="index"` it averages ties.
metric = ksm.PrecisionAtK(3, ties="index")
for batch_labels, batch_scores in batches:
    metric.update_state(batch_labels, batch_scores)
print(f"PrecisionAtK  {float(metric.result()):.6f}")
