"""What a workload is, and the pieces that most are made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any

from benchmarks.data import Data

OURS = "fastml"
REFERENCE = "scikit-learn"

MakeModel = Callable[[], Any]


@dataclass(frozen=True)
class Trial:
    """One contender, ready to go: `run` is the measured call, and `score` judges its result.

    `n_cells` is the size of the table that `run` reads.
    """

    run: Callable[[], Any]
    score: Callable[[Any], float]
    n_cells: int


@dataclass(frozen=True)
class Workload:
    """A job, and for each contender a function that prepares its trial.

    `target` is the least that the fastest peer's time, divided by ours, should be.
    """

    name: str
    contenders: Mapping[str, Callable[[], Trial]]
    target: float | None = None


def estimator(path: str, **parameters: Any) -> MakeModel:
    """Name an estimator without importing it, so that a process loads only its own contender."""
    return lambda: resolve_name(path)(**parameters)


def fitting(make_model: MakeModel, load: Callable[[], Data]) -> Trial:
    """Measure `fit` on the training rows."""
    data = load()
    return Trial(
        run=lambda: _fit(make_model, data),
        score=lambda model: _held_out_score(model, data),
        n_cells=data.X.shape[0] * data.X.shape[1],
    )


def predicting(make_model: MakeModel, load: Callable[[], Data], n_rows: int | None = None) -> Trial:
    """Measure `predict` on the held-out rows, or on the first `n_rows` of them."""
    data = load()
    model = _fit(make_model, data)
    X = data.X_test[:n_rows]
    return Trial(
        run=lambda: model.predict(X),
        score=lambda _: _held_out_score(model, data),
        n_cells=X.shape[0] * X.shape[1],
    )


def each(
    trial: Callable[..., Trial], models: Mapping[str, MakeModel], *arguments: Any
) -> dict[str, Callable[[], Trial]]:
    """Enter every model in the same trial."""
    return {name: partial(trial, make_model, *arguments) for name, make_model in models.items()}


def _fit(make_model: MakeModel, data: Data) -> Any:
    model = make_model()
    if data.weights is None:
        model.fit(data.X, data.y)
    else:
        model.fit(data.X, data.y, sample_weight=data.weights)
    return model


def _held_out_score(model: Any, data: Data) -> float:
    return float(model.score(data.X_test, data.y_test))
