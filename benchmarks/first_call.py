"""Prints how long a fresh process takes to import the library and give its first value."""

import sys
import time

import keras  # noqa: F401 (the backend's own import is not timed)
import numpy as np

rng = np.random.default_rng(0)
labels, scores = rng.integers(0, 10_007, (64, 5)), rng.standard_normal((64, 10_007), np.float32)
items = rng.standard_normal((100_003, 32), np.float32)
table = rng.integers(0, 100, 5_000), rng.integers(0, 3, 5_000), rng.random(5_000)

start = time.perf_counter()
import keras_stream_metrics as ksm  # noqa: E402

form, *names = sys.argv[1:]
if form == "table":
    ksm.evaluate(names, *ksm.from_table(*table)[:2])
elif form == "embeddings":
    ksm.evaluate(names, labels, ksm.EmbeddingScores(items[:64], items))
else:
    [float(x) for x in ksm.MetricCollection(names)(labels, scores).values()]
print(time.perf_counter() - start)
