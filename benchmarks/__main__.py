"""The benchmark's command line."""

import argparse
import compileall
import json
import multiprocessing
import os
import platform
from functools import partial
from pathlib import Path

from rich.console import Console

import phalanx
import phalanx_plugins
from benchmarks import end_to_end
from benchmarks.engine import ENGINE_ROWS
from benchmarks.gang_stream import GANG_STREAM_ROWS
from benchmarks.observer import StalledError
from benchmarks.operations import OPERATION_ROWS
from benchmarks.quotas import QUOTA_ROWS, QUOTA_WORKLOADS
from benchmarks.report import Result
from benchmarks.schedulers import SCHEDULERS, SUBJECT
from benchmarks.topology import TOPOLOGY_ROWS
from benchmarks.what_if import WHAT_IF_ROWS
from benchmarks.workloads import WORKLOADS

_WORKLOADS = WORKLOADS | QUOTA_WORKLOADS
_ROWS = ENGINE_ROWS | QUOTA_ROWS | TOPOLOGY_ROWS | GANG_STREAM_ROWS | OPERATION_ROWS | WHAT_IF_ROWS


def main() -> None:
    options = _parse_options()
    # An installed package has its bytecode. A checkout may not, and start-up is part of what is timed.
    for folder in (*phalanx.__path__, *phalanx_plugins.__path__):
        compileall.compile_dir(folder, quiet=1)
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    console = Console(highlight=False)
    console.print(machine)
    results = {}
    quick = [name for name in _ROWS if name not in OPERATION_ROWS and not options.nodes]
    for name in options.workload or [*_WORKLOADS, *quick]:
        result = _compare(name, options) if name in _WORKLOADS else _measure_alone(name, options)
        console.print(result.as_table())
        results[name] = result.as_json()
        if options.json:  # After each workload, so that a later failure loses nothing.
            document = {
                "machine": machine,
                "scale": options.scale,
                "nodes": options.nodes,
                "workloads": results,
            }
            options.json.write_text(json.dumps(document, indent=2) + "\n")


def _compare(name: str, options: argparse.Namespace) -> Result:
    workload = _WORKLOADS[name].sized(options.scale, options.nodes)
    result = Result(f"{workload.description}: {workload.pods:,} pods, {workload.nodes:,} nodes")
    # Schedulers take turns, so that a drift in the machine's speed reaches both.
    for repeat in range(1, options.repeats + 1):
        for scheduler in options.scheduler or SCHEDULERS:
            print(f"{name}: {scheduler}, run {repeat} of {options.repeats}", flush=True)
            run = partial(end_to_end.run, workload, SCHEDULERS[scheduler])
            try:
                figures = run()
            except StalledError as error:
                if scheduler == SUBJECT:
                    raise
                # kube-scheduler sometimes loses a preemptor. Counting that wait would flatter Phalanx.
                print(f"{error}; running it again", flush=True)
                figures = run()
            result.runs.setdefault(scheduler, []).append(figures)
    return result


def _measure_alone(name: str, options: argparse.Namespace) -> Result:
    row = _ROWS[name]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        runs = [pool.apply(row.run, [options.scale]) for _ in range(options.repeats)]
    return Result(row.description, {SUBJECT: runs})


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Time Phalanx and kube-scheduler, each on a fresh sandbox."
    )
    slow = ", ".join(OPERATION_ROWS)
    several = "may be repeated (default: all)"
    parser.add_argument(
        "-w",
        "--workload",
        action="append",
        choices=[*_WORKLOADS, *_ROWS],
        help=f"may be repeated (default: all but {slow})",
    )
    parser.add_argument("-s", "--scheduler", action="append", choices=SCHEDULERS, help=several)
    parser.add_argument("--scale", type=float, default=1, help="multiplies nodes and pods (default: 1)")
    parser.add_argument(
        "--nodes", type=int, help="nodes for the comparisons, with no more pods than they have room for"
    )
    parser.add_argument("--repeats", type=int, default=1, help="runs to take the median of (default: 1)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    options = parser.parse_args()
    if any(value is not None and value <= 0 for value in (options.scale, options.nodes, options.repeats)):
        parser.error("--scale, --nodes and --repeats must be positive")
    return options


if __name__ == "__main__":
    main()
