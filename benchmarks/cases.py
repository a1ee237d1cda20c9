"""What is timed: each case is a batch, a metric, and the rivals to hold it against."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

TOP_K, READ, KERAS_PRECISION = "bare top-k", "one read", "Keras Precision"
EMPTY_STEP, INDEX_TIES, NO_GUARDS = "an empty step", "index ties", "no guards"
CHUNKED_LOOP, FAISS, CUTOFF_10 = "a chunked loop", "faiss", "k = 10"
BATCHED_TOP_K, PANDAS, PYTREC_EVAL = "bare top-k in batches", "pandas", "pytrec_eval"
UPDATE_LOOP, ONE_EVALUATION, PRECISION = "a loop of updates", "evaluate", "PrecisionAtK"
# Against these, our cost is shown; against the rest, our speed-up.
YARDSTICKS = {READ, EMPTY_STEP, "no metric"}
YARDSTICKS |= {CUTOFF_10, INDEX_TIES, NO_GUARDS, ONE_EVALUATION, PRECISION, UPDATE_LOOP}
FIVE_MEASURES = tuple(
    f"{stem}@{k}" for stem in ("precision", "recall", "hit_rate", "map", "ndcg") for k in (1, 5, 10)
)


@dataclasses.dataclass(frozen=True)
class Case:
    """One row of the table. `metrics` are collection text, in which `@k` is filled in."""

    group: str
    name: str
    rows: int = 256
    classes: int = 50_257
    k: int = 10
    labels: int = 10
    long_tailed: bool = False  # Most rows hold a few labels, and then padding.
    excluded: int = 0
    width: int = 0  # Of embeddings, which then stand for the scores.
    steps: int = 0  # Splits the rows into sequences of this length.
    # Or "dense", "graded", "packed", "retrieved", "elements", "table", "trec" and "sparse".
    form: str = "ids"
    dtype: str = "float32"
    pattern: str = "random"  # Or "tied", "rising" and "falling".
    weighted: bool = False
    metrics: tuple[str, ...] = ("precision@k",)
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    interface: str = "step"
    rivals: tuple[str, ...] = (TOP_K, READ)

    def names(self) -> list[str]:
        return [x.replace("@k", f"@{self.k}") for x in self.metrics]


def _size(group: str, rows: int, classes: int, **rest: Any) -> Case:
    return Case(group, f"{rows:,} x {classes:,}", rows, classes, **rest)


def _embedded(rows: int, items: int, width: int, note: str = "", **rest: Any) -> Case:
    name = f"{rows:,} x {items:,} x {width}" + (note and f", {note}")
    rest = {"metrics": ("recall@k",), "rivals": (CHUNKED_LOOP, FAISS)} | rest
    return Case("embeddings", name, rows, items, width=width, **rest)


def embedding_cases() -> Iterator[Case]:
    yield _embedded(1_001, 250_007, 64, "k = 20", k=20)
    yield _embedded(500, 1_000_003, 32)
    yield _embedded(4_096, 2_000_003, 32, rivals=())
    yield _embedded(509, 100_003, 256)
    yield _embedded(251, 100_003, 768)
    yield _embedded(1_001, 20_011, 48)
    yield _embedded(7, 1_000_003, 32)
    size = 501, 250_007, 64
    yield _embedded(*size, "1 label", labels=1)
    yield _embedded(*size, "full MRR", labels=1, metrics=("mrr",), rivals=(CUTOFF_10, FAISS))
    yield _embedded(*size, "k = 100", k=100)
    yield _embedded(*size, "200 excluded", excluded=200)
    yield _embedded(*size, "cosine", options={"similarity": "cosine"})
    yield _embedded(*size, "15 metrics", metrics=FIVE_MEASURES)
    yield _embedded(*size, "NumPy input", interface="numpy")
    yield _embedded(*size, "evaluate", interface="ksm.evaluate")


def evaluation_cases() -> Iterator[Case]:
    metrics = ("ndcg@k", "recall@k")
    for rows, classes in (301, 101), (3_001, 20_011), (200_003, 101):
        for name, interface, rivals in [
            ("evaluate", "ksm.evaluate", (BATCHED_TOP_K, UPDATE_LOOP)),
            ("100 groups", "groups", (ONE_EVALUATION,)),
            ("compare 2 models", "compare", (ONE_EVALUATION,)),
            ("callback", "callback", (ONE_EVALUATION,)),
        ]:
            name, options = (
                f"{rows:,} x {classes:,}, {name}",
                {"interface": interface, "rivals": rivals},
            )
            yield Case("evaluations", name, rows, classes, labels=4, metrics=metrics, **options)

    for name, rows, classes, form, rivals in [
        ("table of 10,000 rows", 200, 50, "table", (PANDAS,)),
        ("table of 1M rows", 10_000, 100, "table", (PANDAS,)),
        ("table of 10M rows", 100_000, 100, "table", ()),
        ("one query of 200,000 among 80,000 of ten", 80_000, 12, "table", (PANDAS,)),
        ("run of 50 x 100", 50, 100, "trec", (PYTREC_EVAL,)),
        ("run of 1,000 x 1,000", 1_000, 1_000, "trec", (PYTREC_EVAL,)),
        ("sparse, 10,007 x 100 of 3M classes", 10_007, 3_000_017, "sparse", ()),
    ]:
        options = {"form": form, "rivals": rivals, "long_tailed": name.startswith("one query")}
        yield Case("tables", name, rows, classes, metrics=("ndcg@k",), **options)

    yield Case("first call", "precision")
    yield Case("first call", "15 metrics", metrics=FIVE_MEASURES)
    yield Case("first call", "embeddings", form="embeddings", metrics=("recall@k",))
    yield Case("first call", "table", form="table", metrics=("ndcg@k",))


def gpu_cases() -> Iterator[Case]:
    """Batches as large as a GPU is given, which run only where there is one."""
    group = "large batches"
    yield Case(group, "8,192 x 128,256, bfloat16", 8_192, 128_256, 5, 1, dtype="bfloat16")
    yield _size(group, 1_024, 1_000_003, k=20)
    yield _size(group, 4_096, 50_257)
    yield Case(group, "4,096 x 50,257, 15 metrics", 4_096, metrics=FIVE_MEASURES)
    for size in (4_096, 1_000_003, 64), (4_096, 8_388_608, 128):
        yield _embedded(*size, "bfloat16", dtype="bfloat16", rivals=(CHUNKED_LOOP,))
    one_label = {"k": 5, "labels": 1, "metrics": ("hit_rate@k",), "rivals": ("Keras TopKAccuracy",)}
    yield _size(group, 1_024, 1_000, **one_label)
    yield Case(
        group, "1,024 x 1,000, torch.compile", 1_024, 1_000, interface="torch.compile", **one_label
    )


def all_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield Case("headline", "256 x 50,257", rivals=(TOP_K, READ, KERAS_PRECISION))
    yield Case("headline", "15 metrics", metrics=FIVE_MEASURES, rivals=(TOP_K, PRECISION))

    for classes in (10, 100, 1_000, 4_001, 8_191, 15_013, 50_257, 131_071, 500_009, 2_000_003):
        yield _size(
            "classes", min(256, 2**25 // classes), classes, k=min(10, classes // 2), labels=4
        )
    for rows in (1, 8, 32):
        yield _size("rows", rows, 50_257, rivals=(TOP_K, READ, EMPTY_STEP))
    yield _size("rows", 2_560, 50_257)
    yield _size("rows", 65_536, 1_003)
    for _ in range(3):
        rows, classes = int(rng.integers(16, 300)), int(rng.integers(50_000, 200_000))
        yield _size("drawn afresh", rows, classes, k=int(rng.integers(1, 21)))
    for k in (1, 20, 100, 1_000):
        yield Case("depth and labels", f"k = {k:,}", k=k)
    yield Case("depth and labels", "k = 100, 100 labels", k=100, labels=100)
    for labels in (1, 100, 1_000):
        yield Case(
            "depth and labels", f"recall, lists of {labels:,}", labels=labels, metrics=("recall@k",)
        )
    yield Case(
        "depth and labels",
        "NDCG, 1,000 labels, k = 1,000",
        k=1000,
        labels=1000,
        metrics=("ndcg@k",),
    )

    for dtype in ("float16", "bfloat16"):
        yield Case("scores", dtype, dtype=dtype)
    for pattern in ("tied", "rising", "falling"):
        yield Case("scores", pattern, pattern=pattern)
    yield Case("scores", "sequences, weighted", steps=32, weighted=True)

    for excluded in (200, 1_000):
        yield Case("inputs", f"{excluded:,} excluded", excluded=excluded)
    yield Case(
        "inputs", "NDCG, packed, 1,000 excluded", excluded=1000, form="packed", metrics=("ndcg@k",)
    )
    for labels in (100, 1_000):
        name = f"NDCG, packed, up to {labels:,} labels"
        yield Case(
            "inputs", name, labels=labels, long_tailed=True, form="packed", metrics=("ndcg@k",)
        )
    rivals = (TOP_K, KERAS_PRECISION)
    yield Case("inputs", "multi-hot, 128 x 30,011", 128, 30_011, form="dense", rivals=rivals)
    yield Case("inputs", "NDCG, graded, 30,000", classes=30_000, form="graded", metrics=("ndcg@k",))
    yield Case(
        "inputs",
        "retrieved ids, k = 100",
        k=100,
        form="retrieved",
        options={"prediction_format": "ids"},
    )

    for text in (
        "recall@k",
        "f1@k",
        "hit_rate@k",
        "mrr@k",
        "map@k",
        "dcg@k",
        "ndcg@k",
        "r_precision",
    ):
        yield Case("metrics", text, metrics=(text,))
    for text in ("map@r", "coverage@k", "gini@k", "popularity@k", "psp@k", "psr@k", "psndcg@k"):
        yield Case("metrics", text, metrics=(text,))
    for text in ("auc", "mean_rank"):
        for labels in (1, 10):
            yield Case(
                "metrics",
                f"{text}, {labels} label{'s' * (labels > 1)}",
                labels=labels,
                metrics=(text,),
            )
    yield Case("metrics", "mrr, 1 label", labels=1, metrics=("mrr",))
    yield Case(
        "metrics",
        "mrr, 1 label, packed, 200 excluded",
        labels=1,
        excluded=200,
        form="packed",
        metrics=("mrr",),
    )
    for labels in (10, 100):
        yield Case("metrics", f"map, {labels} labels", labels=labels, metrics=("map",))
    yield Case("metrics", "map, up to 100 labels", labels=100, long_tailed=True, metrics=("map",))
    yield Case(
        "metrics", "r_precision, 50 of multi-hot", labels=50, form="dense", metrics=("r_precision",)
    )
    yield Case(
        "metrics",
        "arg-max accuracy",
        labels=1,
        k=1,
        metrics=("streaming_accuracy",),
        options={"from_scores": True},
    )
    for option, value in [
        ("class_id", 7),
        ("uncertainty", True),
        ("average", "macro"),
        ("ignore_class", 0),
    ]:
        yield Case(
            "options",
            f"{option}={value}",
            options={option: value},
            rivals=(TOP_K, READ, PRECISION),
        )
    yield Case("options", "macro, multi-hot", form="dense", options={"average": "macro"})
    yield Case("options", "macro, 32 x 1,000,003", 32, 1_000_003, options={"average": "macro"})

    for rows, classes in (32, 100), (256, 50_257):
        yield _size("guards", rows, classes, metrics=("recall@k",), rivals=(NO_GUARDS,))
    for batch, classes, steps, k in (8, 19, 65_536, 1), (16, 1_003, 197, 5), (4, 50_257, 64, 5):
        name, shape = f"{batch} x {classes:,} x {steps:,}, k = {k}", (batch * steps, classes, k, 1)
        options = {"steps": steps, "metrics": ("hit_rate@k",), "options": {"axis": 1}}
        yield Case("classes on axis 1", name, *shape, **options)
    for rows, classes in (32, 100), (256, 50_257):
        yield _size("ksm.v1", rows, classes, interface="v1", rivals=(TOP_K, "tf.compat.v1"))

    yield _size("built-ins", 32, 100, k=5, labels=3, rivals=(KERAS_PRECISION,))
    for classes in (1_000, 10_007, 50_257):
        yield Case(
            "built-ins",
            f"one label, {classes:,}",
            classes=classes,
            k=5,
            labels=1,
            metrics=("hit_rate@k",),
            rivals=("Keras TopKAccuracy",),
        )
    accuracy = {
        "rows": 1_000,
        "classes": 4_001,
        "form": "elements",
        "metrics": ("streaming_accuracy",),
        "rivals": ("Keras Accuracy",),
    }
    yield Case("built-ins", "4M int32 elements", dtype="int32", **accuracy)
    yield Case("built-ins", "4M float32 elements", **accuracy)
    yield Case("built-ins", "4M int32 elements, weighted", dtype="int32", weighted=True, **accuracy)

    for interface in ("numpy", "xla", "unknown batch", "torch.compile"):
        yield Case("interfaces", interface, rows=255, interface=interface)
        yield Case(
            "interfaces",
            f"{interface}, 32 x 100",
            32,
            100,
            5,
            3,
            interface=interface,
            rivals=(KERAS_PRECISION,),
        )
    for interface in ("xla", "torch.compile"):
        name = f"{interface}, 15 metrics"
        yield Case(
            "interfaces",
            name,
            metrics=FIVE_MEASURES,
            interface=interface,
            rivals=(TOP_K, PRECISION),
        )
    for interface in ("evaluate", "fit"):
        yield Case(
            "interfaces",
            interface,
            rows=128,
            labels=1,
            interface=interface,
            rivals=("no metric", "Keras TopKAccuracy"),
        )

    for dtype in ("float32", "bfloat16"):
        for name, options in {
            "precision": {},
            "15 metrics": {"metrics": FIVE_MEASURES},
            "k = 100": {"k": 100},
            "hit rate, 1 label": {"labels": 1, "metrics": ("hit_rate@k",)},
            "mrr, 1 label": {"labels": 1, "metrics": ("mrr",)},
            "map, 10 labels": {"metrics": ("map",)},
            "multi-hot": {"form": "dense"},
        }.items():
            yield Case("ties", f"{name}, {dtype}", dtype=dtype, rivals=(INDEX_TIES,), **options)
    yield Case("ties", "precision, hundreds tied", pattern="tied", rivals=(INDEX_TIES,))

    yield from embedding_cases()
    yield from evaluation_cases()

    peers = ("tf.compat.v1", "keras-rs", "metrax", "torchmetrics", "torcheval")
    yield Case("peers", "64 x 50,257", rows=64, rivals=(TOP_K, KERAS_PRECISION, *peers))
