"""PyTorch in two processes, given a rank and a port."""

import sys

import torch

from . import common

rank = int(sys.argv[1])
torch.distributed.init_process_group(
    "gloo", f"tcp://localhost:{sys.argv[2]}", rank=rank, world_size=2
)

common.assert_global_result_is_right(rank, lambda metric: metric.update_state)

# Through Keras, with each process given its own rows.
common.assert_right_through_keras(rows=(0, 7) if rank else (7, 12))
torch.distributed.destroy_process_group()
