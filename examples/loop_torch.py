"""A plain PyTorch loop. Run it with KERAS_BACKEND=torch."""

import torch
from corpus import VOCABULARY, windows

import keras_stream_metrics as ksm

train, test = map(torch.as_tensor, windows(2))
bigrams = torch.zeros(VOCABULARY, VOCABULARY)
bigrams.index_put_(tuple(train.T), torch.ones(len(train)), accumulate=True)
metrics = ksm.MetricCollection(["hit_rate@1", "hit_rate@10", "mrr"])

for pairs in test.split(512):
    metrics.update_state(pairs[:, 1], bigrams[pairs[:, 0]])
print({name: round(float(value), 3) for name, value in metrics.result().items()})
