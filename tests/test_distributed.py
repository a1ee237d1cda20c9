"""Runs the scenarios of `tests/distributed` on real devices and processes, over loopback."""

import socket
from concurrent.futures import ThreadPoolExecutor

from .support import BACKEND, only_on, run_python

ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": ""}
SCENARIO = ("-m", f"tests.distributed.on_{BACKEND}")


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


@only_on("jax", "tensorflow")
def test_two_devices():
    run_python(*SCENARIO, **ENVIRONMENT)


def test_two_processes():
    ports = free_ports()
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda rank: run_python(*SCENARIO, rank, *ports, **ENVIRONMENT),
                range(2),
            )
        )
