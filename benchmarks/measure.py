"""Measures one case on the active backend."""

import ctypes
import math
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from . import embeddings, evaluations, rivals
from .cases import Case
from .interfaces import Call, wait

# Waking a thread to hand back a result takes longer than a small update.
_BURST_SECONDS = 0.005


def measure(case: Case, rng: np.random.Generator, seconds: float) -> dict[str, Any]:
    found = {"group": case.group, "name": case.name, "classes": case.classes}
    if case.group == "first call":
        return found | {"milliseconds": {"ours": _first_call(case)}, "peak_megabytes": None}
    is_whole = case.group in ("evaluations", "tables")
    others = (evaluations if is_whole else embeddings if case.width else rivals).entrants(case, rng)
    ours = others.pop("ours")
    milliseconds = _interleaved(
        {"ours": ours.call} | {n: e.call for n, e in others.items()}, seconds
    )
    for name, other in others.items():
        if ours.value and other.value:
            theirs, own = (float(x()) for x in (other.value, ours.value))
            np.testing.assert_allclose(
                theirs, own, rtol=1e-3 if case.width else 1e-4, err_msg=f"{name} differs"
            )
    return found | {"milliseconds": milliseconds, "peak_megabytes": _peak_megabytes(ours.call)}


def _first_call(case: Case) -> float:
    """The second of two processes, which finds what the first left on disk."""
    command = [sys.executable, "-m", "benchmarks.first_call", case.form, *case.names()]
    printed = [subprocess.check_output(command, stderr=subprocess.DEVNULL) for _ in range(2)]
    return 1000 * float(printed[1].split()[-1])


def _time(call: Call, times: int = 1) -> float:
    """Seconds for each of several calls in a row, waiting only at the end, as a loop does."""
    start = time.perf_counter()
    wait([call() for _ in range(times)])
    return (time.perf_counter() - start) / times


def _interleaved(calls: dict[str, Call], seconds: float) -> dict[str, float]:
    """Median times from rounds in turn, so that drift in the machine hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    first = {name: min(_time(call), _time(call)) for name, call in calls.items()}
    bursts = {name: math.ceil(_BURST_SECONDS / time) for name, time in first.items()}
    for _ in range(5 if max(first.values()) < 1 else 3):
        for name, call in calls.items():
            if first[name] < 0.1:  # JAX frees the last entrant's memory in the next call.
                _time(call)
            stop = time.perf_counter() + seconds / 5
            samples[name].append(_time(call, bursts[name]))
            while time.perf_counter() < stop:
                samples[name].append(_time(call, bursts[name]))
    return {name: 1000 * statistics.median(times) for name, times in samples.items()}


def _peak_megabytes(call: Call) -> float | None:
    """How far one call raises the resident memory of the process. Linux only."""
    if sys.platform != "linux":
        return None

    def status(field: str) -> float:
        (kilobytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
        return int(kilobytes) / 1024

    ctypes.CDLL(None).malloc_trim(0)  # Or memory freed earlier would be reused unseen.
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    _time(call)
    return max(0.0, status("VmHWM") - before)
