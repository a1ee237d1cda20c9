"""Runs a Numba loop over the rows of some tensors, on torch's own threads.

Those spin for a while after each torch operation, so threads of another pool would find no
free core: 5.6 ms against 2.4. No Python runs on them, so Ctrl-C waits for the loop to end.
"""

import array
import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

import numba
import torch
from llvmlite import ir
from numba.extending import intrinsic

_WORK_OF_A_THREAD = 2**19  # In scores read. Less than this is not worth a second thread.
_BYTES_AHEAD = 2048

_library = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)
_parallel_for = _library.torch_parallel_for
_parallel_for.argtypes = [ctypes.c_int64] * 3 + [ctypes.c_void_p] * 2


def row_loop(function: Callable[[int, int, Any], None], **options: Any) -> Any:
    """Compiles `function(start, stop, arguments)`, which works on the rows in that range.

    That takes seconds, so the code is kept on disk under the plain values that it closes over.
    """
    signature = numba.void(numba.int64, numba.int64, numba.types.CPointer(numba.int64))
    # Variants with one name would get one symbol, and clash when they are loaded together.
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    function.__qualname__ += "".join(f"_{getattr(x, '__name__', x)}" for x in values)
    compiler = functools.partial(numba.cfunc, signature, error_model="numpy", **options)
    try:
        return compiler(cache=True)(function)
    except OSError, RuntimeError:  # There is no folder to write to.
        return compiler()(function)


def run(loop: Any, work_of_a_row: int, *arguments: Any) -> None:
    """The first argument gives the row count. Each is a tensor, an integer or `None`."""
    table: list[int] = []
    copies = []
    for x in arguments:
        if x is None or isinstance(x, int):
            table += 0, 0, x or 0
            continue
        shape, strides = x.shape, x.stride()
        width = shape[1] if len(shape) > 1 else 1
        if width > 1 and strides[1] != 1:
            x, strides = x.contiguous(), (width, 1)
            copies.append(x)
        # A single row serves every row.
        table += x.data_ptr(), strides[0] * x.itemsize if shape[0] > 1 else 0, width
    packed, grain = array.array("q", table), _WORK_OF_A_THREAD // max(work_of_a_row, 1) or 1
    _parallel_for(0, arguments[0].shape[0], grain, loop.address, packed.buffer_info()[0])


@intrinsic
def _as_pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(address), generate


@intrinsic
def _prefetch(_: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        # For reading, into every cache, as data.
        arguments = [*values, *map(ir.IntType(32), (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in arguments])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", kind.args[:1], kind), arguments
        )

    return numba.void(pointer), generate


@numba.njit(inline="always")
def fetch_ahead(row: Any, start: int, size: int) -> None:
    """Asks for what is read soon after these entries, which a CPU does not do across pages.

    An address past the tensor is harmless.
    """
    address = numba.int64(row.ctypes.data) + start * row.itemsize + _BYTES_AHEAD
    for offset in range(0, size * row.itemsize, 64):
        _prefetch(_as_pointer(address + offset))


@numba.njit(inline="always")
def width_of(arguments: Any, position: int) -> Any:
    """The width of a tensor argument, the value of an integer one, and 0 for `None`."""
    return arguments[3 * position + 2]


@numba.njit
def row_of(arguments: Any, position: int, row: int, dtype: Any) -> Any:
    address = arguments[3 * position] + row * arguments[3 * position + 1]
    return numba.carray(_as_pointer(address), width_of(arguments, position), dtype)
