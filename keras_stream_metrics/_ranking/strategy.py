"""Every choice between ways of ranking. They differ in speed and never in value.

The figures are milliseconds for 256 rows on two CPU cores. Those that differ by
backend stand beside its primitives.
"""

from .._backend import ops

# Up to here, comparing all pairs of two id lists is cheaper than sorting one. It is
# also the longest reduction that XLA fuses without storing its operand.
FEW = 32
LABELS_IN_A_READ = 16  # When counting for more than a few.


def is_few(width: int | None) -> bool:
    return width is not None and width <= FEW


def block_size(width: int | None, k: int) -> int | None:
    """The block size for a top-k over block maxima, or `None` for a direct top-k.

    The two small selections see `width / size` and `k * size` scores. The second is
    about half as dear for each score, as most of its own are flattened first.
    """
    if width is None or width < ops.narrowest_blocked_row:
        return None
    balanced = [size for size in ops.block_sizes if size * size * k <= 3 * width]
    size = balanced[0] if balanced else ops.block_sizes[-1]
    return size if 3 * k * size <= width else None


def bisects(k: int) -> bool:
    """Whether to find the best blocks by bisection.

    That takes 3.5 ms for 1,570 blocks whatever k. On a CPU, XLA's top-k is a heap on one
    thread, which takes 1.6 ms at k = 20 and 8.3 ms at k = 100.
    """
    return k >= 50 and ops.on_cpu


def compares_pairs(width: int | None, k: int | None = None) -> bool:
    """Whether reductions take the place of that heap, or of sorting more than a few ids.

    For 100 keys a row they take 0.2 ms against 0.33 at k = 10, and 0.03 against 0.08 at k = 1.
    An update on 100 graded labels takes 1.2 ms against 4.3. At 250, padding sorts faster.
    """
    return width is not None and (k == 1 or width <= 128) and ops.on_cpu and ops.fuses(width)


def hopes_for_no_repeats() -> bool:
    """Whether to rule out repeated ids by a sort, in a fifth of the time of an arg-sort.

    An accelerator would have to wait for the answer.
    """
    return ops.on_cpu or ops.has_row_loops


def labels_short_of_a_sort(classes: int) -> int:
    """Up to how many labels a row it pays to pick out and rank, sooner than all its scores.

    With 200 labels of 2,003 classes that takes 10 ms against 74.
    """
    return min(512, classes // 8)


def labels_worth_counting(classes: int, depth: int, ties: str) -> int:
    """Up to how many labels a row it pays to count the scores ahead of each.

    At 50,257 classes, fused, each label past the first adds 1 ms, and twice that with
    averaged ties, while selection adds 0.15 ms for each step of depth, whatever the width.
    In loops these figures are 0.5 and 0.04. Either way, sorting whole rows takes 600 ms
    or more. Op by op, a label costs as much as selecting to a depth of about 100, and a
    first one is cheaper than any selection while the rows fit in cache.
    """
    if not (ops.has_row_loops or ops.fuses(classes)):
        return min(FEW, depth // 100 + (classes < 2048))
    if depth == classes and labels_short_of_a_sort(classes) > FEW:
        return labels_short_of_a_sort(classes)
    if ops.has_row_loops:
        return min(FEW, 1 + depth // 16)
    return min(FEW, 1 + (7_000 if ties == "index" else 3_500) * depth // classes)


def counting_stages(labels: int, classes: int) -> list[int]:
    """Where to split a row's labels, so that stages of mere padding can be left out.

    A stage costs one more read, which pays if the labels in it would cost several. Loops
    skip each row's padding by themselves.
    """
    if labels <= 16 or ops.has_row_loops:
        return [labels]
    if labels > FEW:
        return [2, labels]
    return [labels] if classes < 2048 else [2, 12, labels]


def touches_few(shape: tuple[int | None, ...], classes: int) -> bool:
    """Whether to add `[rows, ids]` to their own classes' sums, and not a zero to every other.

    An id costs as much as ten classes, as the ids are sorted, which would also bring all
    rows to one device. An unknown number of rows counts as 256.
    """
    rows, width = shape
    if width is None or ops.may_shard_rows:
        return False
    return 0 < 10 * (256 if rows is None else rows) * width < classes
