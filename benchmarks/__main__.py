"""The command line. Each backend runs in a process of its own."""

import argparse
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from . import report
from .cases import all_cases, gpu_cases


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--backends", nargs="+", default=["jax", "tensorflow", "torch"])
    parser.add_argument("--only", default="", help='a regex over "group: case", such as headline')
    parser.add_argument("--seconds", type=float, default=0.4, help="spent on each entrant")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--publish", type=Path, help="a folder for the tables and the chart")
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        run_cases(arguments)
        return

    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for backend in arguments.backends:
            path = Path(folder, backend)
            command = [sys.executable, "-m", "benchmarks", *sys.argv[1:]]
            command += [f"--seed={arguments.seed}", f"--worker={path}"]
            subprocess.run(command, env=os.environ | {"KERAS_BACKEND": backend}, check=True)
            results[backend] = json.loads(path.read_text())
    if arguments.publish:
        report.publish(results, arguments.seed, arguments.publish)


def run_cases(arguments: argparse.Namespace) -> None:
    from . import interfaces, measure  # These load the backend.

    rng, results = np.random.default_rng(arguments.seed), []
    for case in [*all_cases(rng), *(gpu_cases() if interfaces.has_gpu() else [])]:
        title = f"{case.group}: {case.name}"
        if re.search(arguments.only, title) and interfaces.exists(case.interface):
            results.append(measure.measure(case, rng, arguments.seconds))
            figures = "; ".join(f"{x} {y}" for x, y in report.figures(results[-1]).items())
            print(f"{interfaces.BACKEND:10} {title:48} {figures}", flush=True)
    arguments.worker.write_text(json.dumps(results))


main()
