"""Compares two recommenders, leaving out seen items, and plots them with intervals.

Each paragraph of Python's documentation stands for a user, and its words for the items.
"""

import sys

import keras
import numpy as np
from corpus import VOCABULARY, paragraphs

import keras_stream_metrics as ksm


def multi_hot(lists):
    return np.float32([np.bincount(ids, minlength=VOCABULARY) for ids in lists])


rng = np.random.default_rng(0)
users = [rng.permutation(np.unique(words)) for words in paragraphs() if len(set(words)) >= 10]
seen, held_out = [items[:-3] for items in users], [items[-3:] for items in users]
history = multi_hot(seen)

keras.utils.set_random_seed(0)
layers = [keras.layers.Dropout(0.5), keras.layers.Dense(64, "tanh"), keras.layers.Dense(VOCABULARY)]
autoencoder = keras.Sequential(layers)
autoencoder.compile(keras.optimizers.Adam(0.005), keras.losses.CategoricalCrossentropy(True))
shares = history / history.sum(axis=1, keepdims=True)
autoencoder.fit(history, shares, batch_size=64, epochs=15, verbose=0)

scores = {
    "popularity": np.tile(history.sum(axis=0), (len(users), 1)),
    "autoencoder": autoencoder.predict(history, verbose=0),
}
names = [f"{measure}@{k}" for measure in ("recall", "ndcg") for k in (1, 2, 5, 10, 20, 50)]
results = {model: ksm.MetricCollection(names, uncertainty=True) for model in scores}
for model, metrics in results.items():
    metrics.update_state(held_out, scores[model], exclude=seen)
    ndcg = metrics["ndcg@10"]
    low, high = ndcg.confidence_interval()
    print(f"{model:12} NDCG@10 {float(ndcg.result()):.3f} ({low:.3f} to {high:.3f})")

path = sys.argv[1] if len(sys.argv) > 1 else "recommender.png"
ksm.plot_at_k(results).figure.savefig(path, dpi=110)
print(f"Wrote {path}")
