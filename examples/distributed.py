"""Two processes each evaluate half of the rows. Run it with KERAS_BACKEND=torch."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from corpus import VOCABULARY, windows

import keras_stream_metrics as ksm


def evaluate(rank, processes, meeting_point):
    torch.distributed.init_process_group("gloo", meeting_point, rank=rank, world_size=processes)
    train, test = windows(2)
    bigrams = np.zeros((VOCABULARY, VOCABULARY), "float32")
    np.add.at(bigrams, tuple(train.T), 1)

    metrics = ksm.MetricCollection(["hit_rate@1", "hit_rate@10", "mrr"])
    for pairs in np.array_split(test[rank::processes], 8):
        metrics.update_state(pairs[:, 1], bigrams[pairs[:, 0]])

    results = ksm.global_result(metrics)  # Every process makes this call.
    if rank == 0:
        print({name: round(float(value), 3) for name, value in results.items()})
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(evaluate, (2, Path(folder, "group").as_uri()), nprocs=2)
