"""Saving and loading forests, against scikit-learn's pickles. The score is the size in MB."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fastml
from benchmarks import data
from benchmarks.workload import OURS, REFERENCE, Trial, Workload
from benchmarks.workloads.trees import forests


def dump(model: Any, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)


def unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def trial(contender: str, load: Callable[[], data.Data], task: str) -> Trial:
    rows, folder = load(), TemporaryDirectory()
    model = forests(100)[contender]().fit(rows.X, rows.y)
    write, read = (fastml.save, fastml.load) if contender == OURS else (dump, unpickle)

    def save_in(place: TemporaryDirectory[str]) -> Any:
        write(model, Path(place.name, "model"))
        return place  # A new one is removed after the timing, when it is dropped.

    size = Path(save_in(folder).name, "model").stat().st_size / 1e6
    calls = {
        "save": lambda: save_in(TemporaryDirectory()),
        "replace": lambda: save_in(folder),
        "load": lambda: read(Path(folder.name, "model")),
    }
    return Trial(calls[task], lambda _: size, rows.X.size)


def save_and_load(name: str, load: Callable[[], data.Data], target: float) -> list[Workload]:
    return [
        Workload(
            f"file-{task}-{name}",
            {contender: partial(trial, contender, load, task) for contender in (OURS, REFERENCE)},
            target,
        )
        for task in ("save", "replace", "load")
    ]


MAIN = [
    *save_and_load("synthetic", partial(data.synthetic, 100_000), 1),
    *save_and_load("letter", partial(data.codes, "letter"), 1),
]
EXTRA = [
    *save_and_load("30k-rows", partial(data.synthetic, 30_000), 1),
    *save_and_load("1k-rows", partial(data.synthetic, 1_000), 1),
]
LARGE: list[Workload] = []
