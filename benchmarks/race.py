"""Race fastml against its peers, and print the best times with the held-out scores."""

import argparse

from joblib import cpu_count

from benchmarks.measure import Timing, best_time, in_own_process
from benchmarks.report import matching, print_header, print_row, ratio
from benchmarks.workload import OURS, REFERENCE, Workload
from benchmarks.workloads import GROUPS, WORKLOADS


def race(workloads: list[Workload], contenders: list[str], budget: float) -> bool:
    """Print the table, a row at a time. Return whether all of our own runs worked."""
    print(f"Seconds (held-out score), on {cpu_count()} cores.")
    print_header("workload", *contenders, "vs fastest peer", f"vs {REFERENCE}", "target")
    failures = {}
    for workload in workloads:
        timings, cells = {}, dict.fromkeys(contenders, "")
        for name in filter(workload.contenders.__contains__, contenders):
            try:
                timings[name] = timing = in_own_process(best_time, workload.name, name, budget)
                cells[name] = f"{timing.seconds:.3g} ({timing.score:.3f})"
            except Exception as error:  # A peer may be absent, refuse the input, or crash.
                failures[workload.name, name] = error
                cells[name] = "did not run"
        print_row(workload.name, *cells.values(), *compare(timings, workload.target))
    print()
    for (workload_name, name), error in failures.items():
        reason = str(error).partition("\n")[0]
        print(f"- {name} on {workload_name}: {type(error).__name__}: {reason}")
    return not any(name.startswith(OURS) for _, name in failures)


def compare(timings: dict[str, Timing], target: float | None) -> tuple[str, str, str]:
    """Return the cells for our lead over the fastest peer and the reference, and for the target."""
    peers = {name: timing.seconds for name, timing in timings.items() if name != OURS}
    goal = f"{round(target, 2):g}x" if target else ""
    if OURS not in timings or not peers:
        return "", "", goal
    leads = {name: seconds / timings[OURS].seconds for name, seconds in peers.items()}
    least = min(leads.values())
    if target:
        goal += ", met" if least >= target else ", **missed**"
    return ratio(least), ratio(leads[REFERENCE]) if REFERENCE in leads else "", goal


def main() -> None:
    everyone = list(dict.fromkeys(name for w in WORKLOADS.values() for name in w.contenders))
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions that pick workloads")
    parser.add_argument("--group", choices=GROUPS, default="main", help="default: main")
    parser.add_argument("--only", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--budget", type=float, default=2, help="seconds of repeats; default: 2")
    arguments = parser.parse_args()

    names = [workload.name for workload in GROUPS[arguments.group]]
    workloads = [WORKLOADS[name] for name in matching(names, arguments.patterns)]
    if not workloads:
        parser.error(f"no workload matches; the {arguments.group} group has {', '.join(names)}")
    contenders = [name for name in arguments.only if any(name in w.contenders for w in workloads)]
    if not race(workloads, contenders, arguments.budget):
        parser.exit(1)


if __name__ == "__main__":
    main()
