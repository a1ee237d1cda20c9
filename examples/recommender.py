"""Trains a two-tower recommender, stops early on its full-catalogue NDCG, and compares it.

Each paragraph of Python's documentation stands for a user, and its words for the items.
"""

import sys

import keras
import numpy as np
import pandas as pd
from corpus import VOCABULARY, paragraphs

import keras_stream_metrics as ksm

texts = [sorted(set(words)) for words in paragraphs() if len(set(words)) >= 10]
log = pd.DataFrame({"user": range(len(texts)), "item": texts}).explode("item").astype("int32")
log = log.sample(frac=1, random_state=0)

# One list of item ids for each user, in the order of the rows of the scores.
age = log.groupby("user").cumcount()
test, validation, seen = (
    log[rows].groupby("user")["item"].agg(list) for rows in (age == 0, age.between(1, 2), age > 2)
)
history = np.float32([np.bincount(items, minlength=VOCABULARY) for items in seen])

keras.utils.set_random_seed(0)
user_tower = keras.Sequential([keras.layers.Dropout(0.5), keras.layers.Dense(64, "tanh")])
item_table = keras.layers.Dense(VOCABULARY)
model = keras.Sequential([user_tower, item_table])
model.compile(keras.optimizers.Adam(0.005), keras.losses.CategoricalCrossentropy(from_logits=True))


def scores_of(model):
    users, items = model.layers
    return ksm.EmbeddingScores(users(history), keras.ops.transpose(items.kernel), bias=items.bias)


callbacks = [
    ksm.EvaluationCallback(["recall@20", "ndcg@20"], validation, scores_of, exclude=seen),
    keras.callbacks.EarlyStopping(
        "val_ndcg_at_20", mode="max", patience=5, restore_best_weights=True
    ),
]
shares = history / history.sum(axis=1, keepdims=True)
model.fit(history, shares, batch_size=64, epochs=60, callbacks=callbacks, verbose=2)

# The full catalogue, less all that the user had before the test item.
known = seen + validation
popularity = np.broadcast_to(history.sum(axis=0), history.shape)
models = {"popularity": popularity, "two towers": scores_of(model)}
print(ksm.compare(["hit_rate@10", "ndcg@10"], test, models, exclude=known))

# Sampled negatives: the test item in column 0, and then 100 that the user never had.
rng = np.random.default_rng(0)
candidates = [
    [*own, *rng.choice(np.setdiff1d(np.arange(VOCABULARY), own + had), 100, replace=False)]
    for own, had in zip(test, known, strict=True)
]
sampled = np.take_along_axis(model.predict(history, verbose=0), np.array(candidates), axis=1)
print(ksm.evaluate(["hit_rate@10", "ndcg@10"], np.zeros(len(test), int), sampled))

names = [f"{measure}@{k}" for measure in ("recall", "ndcg") for k in (1, 2, 5, 10, 20, 50)]
ax = ksm.plot_at_k(ksm.compare(names, test, models, exclude=known))
ax.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "recommender.png", dpi=110)
