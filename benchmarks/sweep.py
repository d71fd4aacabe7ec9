"""Time each public call beside its peer's from every kind of table, and print the worst cases."""

import argparse
import os
import warnings
from collections.abc import Iterator
from itertools import groupby, product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import calls
from benchmarks.calls import CASES, FORMS, Calls
from benchmarks.measure import in_own_process, least_seconds, with_peak
from benchmarks.report import matching, print_header, print_row, ratio
from benchmarks.workload import OURS, REFERENCE

# Larger tables are predicted by the model of this many rows, which even a slow peer can fit.
MODEL_ROWS = 10_000
GROWTH_LIMIT = 13
# These are reported apart: a small model's take the same time at any number of rows.
FILE_CALLS = "save", "load"
# Resident memory rises in steps, so growth is measured from at least this many bytes.
LEAST_PEAK = 2**21


class Key(NamedTuple):
    name: str
    call: str
    form: str
    n_rows: int


class Cost(NamedTuple):
    seconds: float
    peak: int


class Plan(NamedTuple):
    """The sizes, the most seconds foretold for a call that is made, and those spent on repeats."""

    sizes: list[int]
    budget: float
    repeat: float = 0.01


# None stands for a call that was skipped.
Costs = dict[Key, Cost | None]


def sweep(ours: bool, names: list[str], forms: list[str], plan: Plan) -> Costs:
    """Measure our calls or the peers'. Refused sparse input, or a peer's frame, is left out."""
    warnings.simplefilter("ignore")
    costs: Costs = {}
    for name, form in product(names, forms):
        case = CASES[name]
        package = OURS if ours else case.peer
        reads_table = not case.arguments or "X" in case.arguments
        if package and (reads_table or form != "sparse"):
            try:
                with TemporaryDirectory() as folder:
                    costs |= _measure_case(name, package, form, plan, Path(folder))
            except (AttributeError, TypeError, ValueError):
                if form != "sparse" and (ours or form == "numpy"):
                    raise
    return costs


def _measure_case(
    name: str, package: str, form: str, plan: Plan, folder: Path
) -> Iterator[tuple[Key, Cost | None]]:
    case, fitted = CASES[name], None
    last: dict[str, tuple[int, float]] = {}

    def measure(group: Calls, n_rows: int, power: int = 1) -> Costs:
        costs: Costs = {}
        for call, run in group.items():
            if call not in last:
                run()  # The first call pays for imports.
            rows, seconds = last.get(call, (n_rows, 0))
            key = Key(name, call, form, n_rows)
            # A size that has a model of its own is never skipped, so both sides predict alike.
            if n_rows > MODEL_ROWS and seconds * (n_rows / rows) ** power > plan.budget:
                costs[key] = None
                continue
            peak = with_peak(run)[1] if package == OURS and n_rows > MODEL_ROWS else 0
            costs[key] = cost = Cost(least_seconds(run, plan.repeat), peak)
            last[call] = n_rows, cost.seconds
        return costs

    for n_rows in plan.sizes:
        data = calls.inputs(n_rows, case.cells, form)
        if case.arguments:
            yield from measure(calls.function_calls(case, package, data), n_rows).items()
            continue
        model = calls.build(case, package)
        yield from (fit := measure(calls.fit_calls(model, data), n_rows, case.power)).items()
        if fitted is None or n_rows <= MODEL_ROWS:
            fitted = model
        yield from measure(calls.use_calls(fitted, data), n_rows).items()
        if form == "numpy" and all(fit.values()):
            yield from measure(calls.output_calls(model, package, folder), n_rows).items()


def print_ratios(ours: Costs, theirs: Costs, n_shown: int) -> None:
    pairs = {
        key: (cost.seconds, peer.seconds)
        for key, cost in ours.items()
        if cost and (peer := theirs.get(key))
    }
    leads = {key: peer / own for key, (own, peer) in pairs.items()}
    print_header("rows", "calls", "we skip", "peer skips", "raced", "median", "< 1x", "< 2x")
    for n_rows, group in groupby(sorted(ours, key=lambda k: k.n_rows), lambda k: k.n_rows):
        keys = list(group)
        skipped = [sum(side.get(key, True) is None for key in keys) for side in (ours, theirs)]
        raced = [leads[key] for key in keys if key in leads]
        below = [sum(lead < bound for lead in raced) for bound in (1, 2)]
        middle = ratio(median(raced)) if raced else ""
        print_row(f"{n_rows:,}", *map(str, [len(keys), *skipped, len(raced), middle, *below]))
    print_header("name", "call", "input", "rows", f"{OURS}, s", "peer, s", "ratio")
    for key in sorted(leads, key=leads.__getitem__)[:n_shown]:
        times = (f"{seconds:.3g}" for seconds in pairs[key])
        print_row(*key[:3], f"{key.n_rows:,}", *times, ratio(leads[key]))


def print_growth(ours: Costs, theirs: Costs, n_shown: int) -> None:
    """Compare each call with the same on a tenth of the rows, where both use one model."""
    rows = []
    for key, after in ours.items():
        earlier = key._replace(n_rows=key.n_rows // 10)
        if after and (before := ours.get(earlier)) and earlier.n_rows > MODEL_ROWS:
            time, memory = after.seconds / before.seconds, after.peak / max(before.peak, LEAST_PEAK)
            small, large = theirs.get(earlier), theirs.get(key)
            peer = ratio(large.seconds / small.seconds) if small and large else ""
            sizes = f"{key.n_rows:,}", f"{after.seconds:.3g}", f"{after.peak / 1e6:.0f}"
            rows.append((max(time, memory), *key[:3], *sizes, ratio(time), peer, ratio(memory)))
    steep = sum(growth > GROWTH_LIMIT for growth, *_ in rows)
    print(f"\nAt ten times the rows, {steep} of {len(rows)} calls grow over {GROWTH_LIMIT}x.")
    print_header(
        "name", "call", "input", "rows", "seconds", "peak, MB", "time", "peer's time", "memory"
    )
    for _, *cells in sorted(rows, reverse=True)[:n_shown]:
        print_row(*cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions that pick names")
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 10_000, 100_000, 1_000_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--skip", choices=[REFERENCE])
    parser.add_argument("--budget", type=float, default=0.7, help="seconds a call; default: 0.7")
    parser.add_argument("--repeat", type=float, default=0.01, help="seconds; default: 0.01")
    parser.add_argument("--worst", type=int, default=30, help="rows of each table; default: 30")
    arguments = parser.parse_args()

    names = matching(CASES, arguments.patterns)
    if not names:
        parser.error(f"no name matches; there are {', '.join(CASES)}")
    plan = Plan(sorted(set(arguments.rows)), arguments.budget, arguments.repeat)
    settings = names, arguments.forms, plan
    # glibc cannot give back what other threads' heaps have freed, which would hide a peak.
    os.environ["MALLOC_ARENA_MAX"] = "1"
    ours = in_own_process(sweep, True, *settings)
    theirs = {} if arguments.skip else in_own_process(sweep, False, *settings)
    for of_files in False, True:
        part = {key: cost for key, cost in ours.items() if (key.call in FILE_CALLS) == of_files}
        print_ratios(part, theirs, arguments.worst)
    print_growth(ours, theirs, arguments.worst)


if __name__ == "__main__":
    main()
