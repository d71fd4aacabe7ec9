"""What the benchmark commands share: choosing workloads, and printing Markdown tables."""

import re
from collections.abc import Iterable


def matching(names: Iterable[str], patterns: list[str]) -> list[str]:
    """Return the names that any regular expression matches; all of them if there is none."""
    return [name for name in names if re.search("|".join(patterns), name)]


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def ratio(value: float) -> str:
    return f"{value:.2f}x" if value < 10 else f"{value:.1f}x"
