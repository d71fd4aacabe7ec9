"""Print the memory that tree and forest fits take, and how their time grows with the rows."""

import argparse
import math

import numpy as np

from benchmarks.measure import best_time, footprint, in_own_process
from benchmarks.report import matching, print_header, print_row, ratio
from benchmarks.workload import OURS, REFERENCE
from benchmarks.workloads import WORKLOADS

MEMORY = [
    "tree-fit-synthetic",
    "tree-fit-flights",
    "forest-fit-synthetic",
    "forest-fit-letter",
    "forest-fit-flights",
]
# Each pair differs only in its rows: 100,000 and ten times as many.
GROWTH = {"tree-fit-synthetic": "tree-fit-1m-rows", "forest-fit-synthetic": "forest-fit-1m-rows"}
SORTING_GROWTH = 10 * math.log(1_000_000) / math.log(100_000)


def print_memory(workloads: list[str], with_reference: bool) -> None:
    print_header(
        "workload",
        "table as float32, MB",
        "peak beyond the model, in tables",
        f"model, MB (share of {REFERENCE}'s)",
        f"pickled, MB (share of {REFERENCE}'s)",
    )
    for name in workloads:
        ours = in_own_process(footprint, name, OURS)
        model, pickled = _megabytes(ours.result), _megabytes(ours.pickled)
        if with_reference:
            theirs = in_own_process(footprint, name, REFERENCE)
            model += f" ({ours.result / theirs.result:.2f})"
            pickled += f" ({ours.pickled / theirs.pickled:.2f})"
        extra = ratio((ours.peak - ours.result) / ours.table_as_float32)
        print_row(name, _megabytes(ours.table_as_float32), extra, model, pickled)


def print_growth(workloads: list[str]) -> None:
    print_header(
        "workload", "seconds", "mean depth", "growth at 10x the rows", "n log n times depth"
    )
    for name in workloads:
        pair = name, GROWTH[name]
        seconds = [in_own_process(best_time, each, OURS, 2).seconds for each in pair]
        depths = [in_own_process(_mean_depth, each) for each in pair]
        print_row(
            name,
            "{:.3g} to {:.3g}".format(*seconds),
            "{:.1f} to {:.1f}".format(*depths),
            ratio(seconds[1] / seconds[0]),
            ratio(SORTING_GROWTH * depths[1] / depths[0]),
        )


def _mean_depth(workload: str) -> float:
    model = WORKLOADS[workload].contenders[OURS]().run()
    return float(np.mean([tree.get_depth() for tree in getattr(model, "estimators_", [model])]))


def _megabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions that pick workloads")
    parser.add_argument("--skip", nargs="+", choices=["growth", REFERENCE], default=[])
    arguments = parser.parse_args()

    # Any workload can be asked for by name.
    workloads = matching(WORKLOADS, arguments.patterns) if arguments.patterns else MEMORY
    if not workloads:
        parser.error(f"no workload matches; there are {', '.join(WORKLOADS)}")
    print_memory(workloads, with_reference=REFERENCE not in arguments.skip)
    growing = [name for name in workloads if name in GROWTH]
    if growing and "growth" not in arguments.skip:
        print_growth(growing)


if __name__ == "__main__":
    main()
