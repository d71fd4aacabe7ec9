"""How many rows of each class a `sampling_strategy` asks for."""

from collections.abc import Mapping
from typing import Any

from fastml._core.parameters import Choice, Instance, Integer, Real, Rule, Satisfies
from fastml._core.values import Array, quote


def strategy_rule(extreme: str) -> Rule:
    """Return the rule of a sampler that changes the `extreme` class: "minority" or "majority"."""
    names = Choice("auto", "all", extreme, "not minority", "not majority")
    return names | Real(0, 1, closed="right") | Instance(dict) | Satisfies(callable, "a function")


def wanted_counts(strategy: Any, classes: Array, counts: Array, grows: bool) -> dict[int, int]:
    """Return, by position, the rows that each of the classes to resample should end with."""
    if isinstance(strategy, Mapping):
        wanted = _look_up(strategy, classes)
    else:
        wanted = _balance(strategy, counts, grows)
    for place, count in wanted.items():
        if count < counts[place] if grows else count > counts[place]:
            raise ValueError(
                f"sampling_strategy asks for {count:,} rows of class {quote(classes[[place]])}, "
                f"which has {counts[place]:,}, but this sampler only "
                f"{'adds' if grows else 'removes'} rows."
            )
    return wanted


def _balance(strategy: str | float, counts: Array, grows: bool) -> dict[int, int]:
    ends = {"minority": int(counts.argmin()), "majority": int(counts.argmax())}
    anchor = ends["majority" if grows else "minority"]
    level = int(counts[anchor])
    if not isinstance(strategy, str):
        if len(counts) != 2:
            raise ValueError(
                f"sampling_strategy can be a ratio only for two classes, but y has {len(counts)}. "
                "Give a dict of the rows wanted for each class."
            )
        return {1 - anchor: int(level * strategy if grows else level / strategy)}
    if strategy in ends:
        return {ends[strategy]: level}
    spared = {"auto": anchor, "not minority": ends["minority"], "not majority": ends["majority"]}
    return {place: level for place in range(len(counts)) if place != spared.get(strategy)}


def _look_up(strategy: Mapping[Any, Any], classes: Array) -> dict[int, int]:
    place_of = {label: place for place, label in enumerate(classes.tolist())}
    if absent := [label for label in strategy if label not in place_of]:
        raise ValueError(
            f"sampling_strategy names {quote(absent)}, but the classes in y are "
            f"{quote(classes, 20)}."
        )
    for label, count in strategy.items():
        Integer(0).check(f"sampling_strategy[{label!r}]", count)
    return dict(sorted((place_of[label], int(count)) for label, count in strategy.items()))
