"""A language model's token accuracy, top-5 and MRR, with its logits and without them."""

import keras
from corpus import VOCABULARY, paragraphs

import keras_stream_metrics as ksm

texts = [words[:33] for words in paragraphs() if len(words) > 1]
tokens = keras.utils.pad_sequences([x[:-1] for x in texts], padding="post")
labels = keras.utils.pad_sequences([x[1:] for x in texts], padding="post", value=-100)
train, test = slice(256, None), slice(256)

keras.utils.set_random_seed(0)
body, head = keras.layers.Embedding(VOCABULARY, 32), keras.layers.Dense(VOCABULARY)
model = keras.Sequential([body, head])
names = ["hit_rate@1", "hit_rate@5", "mrr"]
model.compile(
    keras.optimizers.Adam(0.02),
    keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-100),
    metrics=[ksm.MetricCollection(names)],
)
model.fit(tokens[train], labels[train], verbose=0)
logs = model.evaluate(tokens[test], labels[test], verbose=0, return_dict=True)
print({name: round(value, 4) for name, value in logs.items()})

# The same values from the hidden states and the output layer.
scores = ksm.EmbeddingScores(body(tokens[test]), keras.ops.transpose(head.kernel), bias=head.bias)
print(ksm.evaluate(names, labels[test], scores))
