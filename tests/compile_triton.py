"""Builds each Triton kernel for NVIDIA and AMD chips, which takes no GPU."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from keras_stream_metrics._kernels.torch import triton_kernels as kernels

TARGETS = [GPUTarget("cuda", 80, 32), GPUTarget("cuda", 90, 32), GPUTarget("hip", "gfx942", 64)]
POINTERS = {"mask": "*i8", "bits": "*i32", "peaks": "*fp32", "counts": "*i32", "values": "*fp32"}
POINTERS |= {"blocks": "*i64", "ids": "*i64", "totals": "*i32"}
CONSTANTS = {"SIZE": 128, "GROUP": 32, "STEP": 512, "TIES": True, "ITEMS": 4, "SPAN": 16_384}

for kernel in (kernels.mark_bits, kernels.block_peaks, kernels.read_blocks, kernels.count_ahead):
    for target, dtype, excludes in zip(
        TARGETS, ("fp32", "bf16", "fp16"), (False, True, True), strict=True
    ):
        types = POINTERS | {"scores": f"*{dtype}", "pivots": f"*{dtype}"}
        fixed = CONSTANTS | (
            {} if excludes or kernel is kernels.mark_bits else {"mask": None, "bits": None}
        )
        fixed = {name: fixed[name] for name in kernel.arg_names if name in fixed}
        signature = {
            x: "constexpr" if x in fixed else types.get(x, "i32") for x in kernel.arg_names
        }
        built = triton.compile(ASTSource(kernel, signature, fixed), target=target)
        assert built.asm["cubin" if target.backend == "cuda" else "hsaco"]
