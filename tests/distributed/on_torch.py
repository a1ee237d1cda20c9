"""PyTorch in two processes, given a rank and a port."""

import sys

import keras
import torch
from torch.distributed.tensor import Shard, distribute_tensor

import keras_stream_metrics as ksm

from . import common

rank = int(sys.argv[1])
torch.distributed.init_process_group(
    "gloo", f"tcp://localhost:{sys.argv[2]}", rank=rank, world_size=2
)

common.assert_global_result_is_right(rank, lambda metric: metric.update_state)

# Through Keras, with each process given its own rows.
common.assert_right_through_keras(rows=(0, 7) if rank else (7, 12))

# A loop over distributed tensors, with the scores split by row or by class.
for axis in (0, 1):
    mesh, metrics = torch.distributed.init_device_mesh("cpu", (2,)), common.each_kind()
    labels, scores, weights = map(torch.tensor, common.part(0, 12))
    metrics.update_state(labels, distribute_tensor(scores, mesh, [Shard(axis)]), weights)
    common.assert_right(metrics, ksm.global_result(metrics))

for shape, rows in [((2, 1), (0, 6) if rank else (6, 12)), ((1, 2), (0, 12))]:
    mesh = keras.distribution.DeviceMesh(
        shape, ["batch", "model"], keras.distribution.list_devices()
    )
    layouts = keras.distribution.LayoutMap(mesh)
    layouts["alpha"] = ("model",)
    keras.distribution.set_distribution(
        keras.distribution.ModelParallel(
            layout_map=layouts, batch_dim_name="batch", auto_shard_dataset=False
        )
    )
    common.assert_right_through_keras(rows, batch_size=6)
keras.distribution.set_distribution(None)
torch.distributed.destroy_process_group()
