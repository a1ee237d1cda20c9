"""This library and each alternative, given its best form of input."""

import dataclasses
import importlib.util
from typing import Any

import keras
import numpy as np

import keras_stream_metrics as ksm

from . import interfaces
from .cases import EMPTY_STEP, INDEX_TIES, KERAS_PRECISION, NO_GUARDS, PRECISION, READ, TOP_K, Case
from .data import Data, make
from .interfaces import BACKEND, Entrant, place


def ours(case: Case, data: Data) -> Entrant:
    if case.interface == "v1":
        update_op = ksm.v1.precision_at_k(place(data.ids, "v1"), place(data.scores, "v1"), case.k)[
            1
        ]
        return Entrant(update_op, update_op)
    options = dict(case.options)
    if options.get("average") == "macro" or {"coverage@k", "gini@k"} & {*case.metrics}:
        options["num_classes"] = case.classes
    if case.metrics[0].startswith("ps"):
        options["inverse_propensity"] = np.linspace(1, 9, case.classes)
    if "popularity@k" in case.metrics:
        options["popularity"] = np.linspace(1, 9, case.classes)
    metric = ksm.MetricCollection(case.names(), **options)
    metric = metric.metrics[0] if len(case.metrics) == 1 else metric
    exclude = {} if data.excluded is None or case.form == "packed" else {"exclude": data.excluded}
    return _keras_metric(metric, case, data.labels, data.predictions, data.weights, **exclude)


def _keras_metric(
    metric: Any, case: Case, labels: Any, predictions: Any, weights: Any, **more: Any
) -> Entrant:
    if case.interface in ("evaluate", "fit"):
        return Entrant(interfaces.of_model(metric, case.interface, labels, case.classes))
    arguments = {"y_true": labels, "sample_weight": weights, **more}
    arguments = {name: place(x, case.interface) for name, x in arguments.items()}
    arguments["y_pred"] = place(predictions, case.interface, _dtype(case, predictions))

    def value() -> Any:
        metric.reset_state()
        return metric(**arguments)

    return Entrant(interfaces.of_metric(metric, case.interface, **arguments), value)


def _dtype(case: Case, predictions: np.ndarray) -> str | None:
    return case.dtype if predictions.dtype.kind == "f" else None


def _bare_top_k(case: Case, data: Data) -> Entrant:
    """The backend's own top-k and a compare, after masking what is excluded."""
    axis = case.options.get("axis", -1)
    if BACKEND == "torch":
        import torch

        def top(scores: Any, excluded: Any = None) -> Any:
            if excluded is not None:
                scores = scores.scatter(1, excluded.long(), -np.inf)
            return torch.topk(scores, case.k, axis).indices.movedim(axis, -1)
    else:

        def top(scores: Any, excluded: Any = None) -> Any:
            if excluded is not None:
                rows = keras.ops.broadcast_to(
                    np.arange(case.rows, dtype="int32")[:, None], excluded.shape
                )
                places = keras.ops.reshape(keras.ops.stack([rows, excluded], -1), (-1, 2))
                scores = keras.ops.scatter_update(
                    scores, places, np.full(places.shape[0], -np.inf, "float32")
                )
            return keras.ops.top_k(
                scores if axis == -1 else keras.ops.swapaxes(scores, 1, 2), case.k
            )[1]

    def hits(ids: Any, *rest: Any) -> Any:
        same = top(*rest)[..., :, None] == ids[..., None, :]
        return same.sum() if BACKEND == "torch" else keras.ops.sum(keras.ops.cast(same, "float32"))

    arguments = [place(data.ids, case.interface), place(data.scores, case.interface, case.dtype)]
    arguments += [] if data.excluded is None else [place(data.excluded, case.interface)]
    return Entrant(interfaces.of_function(hits, case.interface, *arguments))


def _one_read(case: Case, data: Data) -> Entrant:
    def row_maxima(scores: Any) -> Any:
        axis = case.options.get("axis", -1)
        return scores.amax(axis).float() if BACKEND == "torch" else keras.ops.max(scores, axis)

    scores = place(data.scores, case.interface, case.dtype)
    return Entrant(interfaces.of_function(row_maxima, case.interface, scores))


def _empty_step(case: Case, data: Data) -> Entrant:
    arguments = (place(x, case.interface) for x in (data.ids, data.scores))
    return Entrant(interfaces.of_function(lambda ids, _: ids + 1, case.interface, *arguments))


def _plain_precision(case: Case, data: Data) -> Entrant:
    entrant = _keras_metric(ksm.PrecisionAtK(case.k), case, data.ids, data.scores, None)
    return Entrant(entrant.call)


def _index_ties(case: Case, data: Data) -> Entrant:
    return Entrant(ours(dataclasses.replace(case, options={"ties": "index"}), data).call)


def _no_guards(case: Case, data: Data) -> Entrant:
    options = {"label_format": "ids", "out_of_range": "miss", "ignore_class": None}
    return ours(dataclasses.replace(case, options=options), data)


def _keras_precision(case: Case, data: Data) -> Entrant:
    metric = keras.metrics.Precision(top_k=case.k)
    return _keras_metric(metric, case, data.multi_hot(), data.scores, None)


def _keras_top_k_accuracy(case: Case, data: Data) -> Entrant:
    metric = keras.metrics.SparseTopKCategoricalAccuracy(case.k)
    return _keras_metric(metric, case, data.ids, data.scores, None)


def _keras_accuracy(case: Case, data: Data) -> Entrant:
    return _keras_metric(
        keras.metrics.Accuracy(), case, data.labels, data.predictions, data.weights
    )


def _no_metric(case: Case, data: Data) -> Entrant:
    return _keras_metric(None, case, data.ids, data.scores, None)


def _tensorflow_1(case: Case, data: Data) -> Entrant:
    import tensorflow.compat.v1 as tf1

    with tf1.Graph().as_default():
        scores = tf1.Variable(data.scores)  # A feed would be copied, and a constant folded.
        _, update = tf1.metrics.precision_at_k(data.ids.astype("int64"), scores, case.k)
        session = tf1.Session()
        session.run([tf1.global_variables_initializer(), tf1.local_variables_initializer()])
    return Entrant(lambda: session.run(update), lambda: session.run(update))


def _keras_rs(case: Case, data: Data) -> Entrant:
    import keras_rs

    # Told not to shuffle on torch, it adds offsets to the scores that change its value.
    metric = keras_rs.metrics.PrecisionAtK(case.k, shuffle_ties=BACKEND == "torch")

    def value(labels: Any, scores: Any) -> Any:
        # It draws from a seed generator, which a stateless update does not carry.
        return metric.compute_metric(labels, scores, labels >= 0, keras.ops.ones_like(labels))[0]

    if BACKEND != "jax":
        return _keras_metric(metric, case, data.multi_hot(), data.scores, None)
    with keras.StatelessScope():
        call = interfaces.of_function(
            value, "step", *(place(x, "step") for x in (data.multi_hot(), data.scores))
        )
        call()
    return Entrant(call, lambda: np.mean(call()))


def _metrax(case: Case, data: Data) -> Entrant:
    import metrax

    def value(labels: Any, scores: Any) -> Any:
        return metrax.PrecisionAtK.from_model_output(scores, labels, np.array([case.k])).compute()

    tensors = (place(x, "step") for x in (data.multi_hot(), data.scores))
    call = interfaces.of_function(value, "step", *tensors)
    return Entrant(call, lambda: call()[0])


def _torchmetrics(case: Case, data: Data) -> Entrant:
    import torch
    from torchmetrics.functional.retrieval import retrieval_precision

    # Row by row is faster than its stateful class, which sorts a flattened copy.
    rows = list(zip(place(data.scores, "step"), place(data.multi_hot() > 0, "step"), strict=True))

    def call() -> Any:
        return torch.stack([retrieval_precision(*row, top_k=case.k) for row in rows]).mean()

    return Entrant(call, call)


def _torcheval(case: Case, data: Data) -> Entrant:
    from torcheval.metrics.functional import retrieval_precision

    scores, labels = place(data.scores, "step"), place(data.multi_hot(), "step")

    def call() -> Any:
        return retrieval_precision(scores, labels, k=case.k, num_tasks=case.rows).mean()

    return Entrant(call, call)


# Each rival's builder, the backend that it needs and the package that it needs.
_RIVALS = {
    TOP_K: (_bare_top_k, BACKEND, "keras"),
    READ: (_one_read, BACKEND, "keras"),
    EMPTY_STEP: (_empty_step, BACKEND, "keras"),
    NO_GUARDS: (_no_guards, BACKEND, "keras"),
    PRECISION: (_plain_precision, BACKEND, "keras"),
    INDEX_TIES: (_index_ties, BACKEND, "keras"),
    KERAS_PRECISION: (_keras_precision, BACKEND, "keras"),
    "Keras TopKAccuracy": (_keras_top_k_accuracy, BACKEND, "keras"),
    "Keras Accuracy": (_keras_accuracy, BACKEND, "keras"),
    "no metric": (_no_metric, BACKEND, "keras"),
    "tf.compat.v1": (_tensorflow_1, "tensorflow", "tensorflow"),
    "keras-rs": (_keras_rs, BACKEND, "keras_rs"),
    "metrax": (_metrax, "jax", "metrax"),
    "torchmetrics": (_torchmetrics, "torch", "torchmetrics"),
    "torcheval": (_torcheval, "torch", "torcheval"),
}


def entrants(case: Case, rng: np.random.Generator) -> dict[str, Entrant]:
    """This library, and the case's rivals that run on this backend and are installed."""
    data = make(case, rng)
    return {"ours": ours(case, data)} | {
        name: build(case, data)
        for name in case.rivals
        for build, backend, package in [_RIVALS[name]]
        if backend == BACKEND and importlib.util.find_spec(package)
    }
