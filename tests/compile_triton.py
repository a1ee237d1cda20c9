"""Builds each Triton kernel for NVIDIA and AMD chips, which takes no GPU."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from keras_stream_metrics._kernels.torch import triton_products, triton_scores, triton_sums

TARGETS = [GPUTarget("cuda", 80, 32), GPUTarget("cuda", 90, 32), GPUTarget("hip", "gfx942", 64)]
POINTERS = {
    "*fp32": "peaks values centre bias state sums weights lowest largest grades found",
    "*i32": "bits counts totals",
    "*i64": "blocks ids highest source label_ids last_ids ahead tied",
    "*i8": "mask",
    "*i1": "right has_nan repeats",
}
FLOATS = "scores pivots queries items predictions labels"
OPTIONAL = ("mask", "bits", "bias", "centre", "right", "weights", "ignored", "grades")
CONSTANTS = {"SIZE": 128, "GROUP": 8, "STEP": 512, "TIES": True, "SPAN": 2048}
CONSTANTS |= {"K": 10, "SLOTS": 16, "BLOCKS": 512, "WIDTH": 16, "ROWS": 128, "COLUMNS": 128}
# Where a name means something else than in the other kernels.
OWN = {
    triton_scores.mark_bits: {"bits": "*i32"},
    triton_scores.block_peaks: {},
    triton_scores.read_blocks: {},
    triton_scores.count_ahead: {"items": "i32"},
    triton_scores.finish: {},
    triton_scores.summarize_grades: {"min_grade": "fp32"},
    triton_scores.sum_tail: {"min_grade": "fp32", "grades": "*i1", "sums": "*fp64"},
    triton_scores.count_in_best_blocks: {"items": "i32"},
    triton_products.product_peaks: {"DEPTH": 100, "STEP": 32},
    triton_products.row_products: {"DEPTH": 100, "COLUMNS": 64, "STEP": 64, "scores": "*fp32"},
    triton_sums.summarize_ids: {"counts": "*fp32"},
    triton_sums.match: {"labels": "i32", "SPAN": 16, "STEP": 32},
    triton_sums.add_rows: {},
    triton_sums.sum_elements: {},
}

for kernel, own in OWN.items():
    for target, dtype in zip(TARGETS, ("fp32", "bf16", "fp16"), strict=True):
        has_options = dtype != "fp32"
        dtype = "i1" if kernel is triton_scores.summarize_grades and dtype == "bf16" else dtype
        if kernel is triton_products.product_peaks and target.backend == "hip":
            continue  # It is not used there.
        known = {name: kind for kind, names in POINTERS.items() for name in names.split()}
        known |= dict.fromkeys(FLOATS.split(), f"*{dtype}") | CONSTANTS
        known |= ({} if has_options else dict.fromkeys(OPTIONAL)) | own
        arguments = {name: known.get(name, "i32") for name in kernel.arg_names}
        fixed = {name: x for name, x in arguments.items() if not isinstance(x, str)}
        signature = arguments | dict.fromkeys(fixed, "constexpr")
        built = triton.compile(ASTSource(kernel, signature, fixed), target=target)
        assert built.asm["cubin" if target.backend == "cuda" else "hsaco"]
