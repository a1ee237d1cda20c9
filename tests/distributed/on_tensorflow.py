"""TensorFlow on two logical CPUs, or in two processes when given a rank and ports."""

import json
import os
import pickle
import sys

import numpy as np
import tensorflow as tf

if len(sys.argv) > 1:
    workers = [f"localhost:{port}" for port in sys.argv[2:]]
    task = {"type": "worker", "index": int(sys.argv[1])}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": workers}, "task": task})
    STRATEGY = tf.distribute.MultiWorkerMirroredStrategy()
else:
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    STRATEGY = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

import keras_stream_metrics as ksm

from ..support import values
from . import common


def updater(metric):
    return tf.function(
        lambda *batch: STRATEGY.run(metric.update_state, batch), reduce_retracing=True
    )


def per_replica(*batches):
    return STRATEGY.experimental_distribute_values_from_function(
        lambda context: tuple(map(tf.constant, batches[context.replica_id_in_sync_group]))
    )


def two_devices():
    common.assert_right_through_keras()

    metrics = common.each_kind()
    update = updater(metrics)
    update(*per_replica(common.part(0, 7), common.part(7, 9)))
    stored = pickle.dumps(metrics)
    metrics.reset_state()
    update(*per_replica(common.part(9, 12), common.part(12, 12)))
    metrics.merge_state([pickle.loads(stored)])
    common.assert_right(metrics, metrics.result())
    common.assert_right(metrics, ksm.global_result(metrics))
    assert metrics["ndcg@3"].totals()["count"] == common.BATCH["sample_weight"][1:].sum()

    update(*per_replica(common.part(0, 7), common.spoilt(7, 9)))
    assert np.isnan(list(values(metrics).values())).all()


with STRATEGY.scope():
    if len(sys.argv) > 1:
        common.assert_global_result_is_right(int(sys.argv[1]), updater)
        common.assert_keras_cannot_evaluate(rows=8)
    else:
        two_devices()
