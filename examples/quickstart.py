"""Predicts the next words of Python's own documentation. Runs unchanged on every backend."""

import keras
from corpus import VOCABULARY, windows

import keras_stream_metrics as ksm

CONTEXT, AHEAD = 3, 5


def examples(runs):
    """The labels are one id for the next word, and a list of ids for the next five."""
    return runs[:, :CONTEXT], {"next": runs[:, CONTEXT], "soon": runs[:, CONTEXT:]}


def mean_log_loss(ids, log_probabilities):
    ids = keras.ops.reshape(keras.ops.cast(ids, "int32"), (keras.ops.shape(ids)[0], -1))
    return -keras.ops.mean(keras.ops.take_along_axis(log_probabilities, ids, axis=1), axis=1)


keras.utils.set_random_seed(0)
train, test = map(examples, windows(CONTEXT + AHEAD))

words = keras.Input((CONTEXT,), dtype="int32")
hidden = keras.layers.Flatten()(keras.layers.Embedding(VOCABULARY, 24)(words))
scores = keras.layers.Dense(VOCABULARY, activation="log_softmax")(hidden)
model = keras.Model(words, {name: keras.layers.Identity(name=name)(scores) for name in train[1]})

model.compile(
    optimizer=keras.optimizers.Adam(0.01),
    loss={"next": mean_log_loss, "soon": mean_log_loss},
    metrics={"next": ksm.StreamingAccuracy(from_scores=True), "soon": ksm.PrecisionAtK(AHEAD)},
)
model.fit(*train, batch_size=256, epochs=2)

logs = model.evaluate(*test, batch_size=256, return_dict=True)
print(f"On {keras.backend.backend()}, for unseen paragraphs and {VOCABULARY:,} words:")
print(f"  the top guess is the next word:     {logs['next_streaming_accuracy']:.1%}")
print(f"  top 5 guesses among the next five:  {logs['soon_precision_at_5']:.1%}")
