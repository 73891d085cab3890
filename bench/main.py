"""Runs the named benchmarks, or all, and prints each figure beside its baseline. Fails if a target is missed."""

import signal
import sys
from collections.abc import Callable

import crowd
import flamegraph
import fleet
import flight_recorder
import import_trace
import launch_cost
import metrics
import metrics_only
import python_slowdown
import pytorch
import runtimes
import store
import timeline
import unprivileged
from measure import Result, Skipped

BENCHMARKS: dict[str, Callable[[], list[Result]]] = {
    "launch-stack": launch_cost.stack,
    "launch-rate": launch_cost.rate,
    "recording": pytorch.recording,
    "agent": pytorch.agent,
    "runtimes": runtimes.agent,
    "crowd": crowd.agent,
    "python-slowdown": python_slowdown.beside_py_spy,
    "unprivileged": unprivileged.slowdown,
    "flight-recorder": flight_recorder.cost,
    "metrics-only": metrics_only.cost,
    "flamegraph": flamegraph.beside_speedscope,
    "import": import_trace.large_trace,
    "store": store.store,
    **fleet.BENCHMARKS,
    "metrics": metrics.fleet,
    "timeline": timeline.pan,
}


def report(result: Result) -> bool:
    ratio = result.ours / result.baseline
    is_met = ratio <= result.target_ratio
    print(result.what)
    print(f"    {result.ours:.4g} {result.unit} against {result.baseline:.4g} for {result.baseline_name}:"
          f" ratio {ratio:.2g}, target at most {result.target_ratio:.2g}: {'met' if is_met else 'MISSED'}"
          + (f" ({result.note})" if result.note else ""), flush=True)
    return is_met


def main(names: list[str]) -> int:
    if unknown := [name for name in names if name not in BENCHMARKS]:
        print(f"There is no benchmark {unknown[0]}: choose among {', '.join(BENCHMARKS)}.", file=sys.stderr)
        return 2
    # A shell starts its background jobs with this ignored, which the programs that are stopped with it would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    outcomes = []
    for name in names or BENCHMARKS:
        try:
            outcomes += [report(result) for result in BENCHMARKS[name]()]
        except Skipped as reason:
            print(f"{name}\n    skipped: {reason}", flush=True)
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
