"""How wrappers and searches call any estimator, ours or a foreign one."""

import inspect
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from fastml._core import sklearn_glue
from fastml._core.estimator import Estimator, has_params
from fastml._core.parameters import N_JOBS
from fastml._core.schema import read_table
from fastml._core.table import Table
from fastml._core.threads import Job

# A fit on fewer cells is mostly Python, which threads only slow down.
THREADED_CELLS = 4000
_SECONDS_A_CALL = 1e-3
_SECONDS_A_CELL = 2e-8


def is_ours(estimator: Any) -> bool:
    """Say whether this is one of fastml's own classes. A user's subclass may expect raw input."""
    return isinstance(estimator, Estimator) and type(estimator).__module__.startswith("fastml.")


def takes_tables(estimator: Any) -> bool:
    """Say whether an encoded table serves the estimator as well as the original rows do."""
    return (
        is_ours(estimator)
        and estimator._traits.tables
        and all(map(takes_tables, estimator._parts()))
    )


def shared_input(estimators: Iterable[Any], X: Any, n_jobs: int | None = None) -> Any:
    """Return X as one encoded table if all of the estimators can share it, and else as it is."""
    estimators = list(estimators)
    if not all(map(takes_tables, estimators)) or any(map(is_pairwise, estimators)):
        return X
    declared = [features for estimator in estimators for features in _declared(estimator)]
    if any(repr(features) != repr(declared[0]) for features in declared):
        return X
    return read_table(X, declared[0] if declared else None, n_jobs, lenient=True)


def runs_users_code(value: Any) -> bool:
    """Say whether an estimator, function or parameter is, or holds, code from outside fastml."""
    if is_ours(value):
        inner = [*value.get_params(deep=False).values(), *value._parts()]
        return any(map(runs_users_code, inner))
    is_code = callable(value) or hasattr(value, "fit")
    return is_code and not (getattr(value, "__module__", None) or "").startswith(
        ("fastml.", "numpy")
    )


def fits_job(
    n_jobs: int | None, callers: Iterable[Any], n_calls: int, n_cells: int, label: str
) -> Job:
    """Return a job for many fits or predictions by the `callers`, each on about `n_cells`.

    Foreign code may not be safe on threads, so it runs in turn unless `n_jobs` is given.
    """
    N_JOBS.check("n_jobs", n_jobs)
    in_turn = n_jobs is None and (n_cells < THREADED_CELLS or any(map(runs_users_code, callers)))
    cost = n_calls * (_SECONDS_A_CALL + n_cells * _SECONDS_A_CELL)
    return Job(n_jobs, cost=cost, label=label, total=n_calls, in_caller=in_turn)


def estimator_type(estimator: Any) -> str | None:
    """Return "classifier", "regressor" or whatever else the estimator calls itself."""
    kind: str | None
    if isinstance(estimator, Estimator) or not hasattr(estimator, "__sklearn_tags__"):
        kind = getattr(estimator, "_estimator_type", None)
    else:
        kind = estimator.__sklearn_tags__().estimator_type
    return kind


def is_fitted(estimator: Any) -> bool:
    """Say whether an estimator is ready for use, by scikit-learn's conventions."""
    if hasattr(estimator, "__sklearn_is_fitted__"):
        return bool(estimator.__sklearn_is_fitted__())
    if any(name.endswith("_") and not name.startswith("__") for name in vars(estimator)):
        return True
    # One without tags need not mark its fit at all.
    return not (
        hasattr(estimator, "__sklearn_tags__") and estimator.__sklearn_tags__().requires_fit
    )


def final_model(model: Any) -> Any:
    """Return the model that ends a pipeline or that a search chose, however they are nested."""
    while hasattr(model, "steps") or hasattr(model, "best_estimator_"):
        model = model.steps[-1][1] if hasattr(model, "steps") else model.best_estimator_
    return model


def is_pairwise(model: Any) -> bool:
    """Say whether the model takes a kernel or distance for each pair of rows."""
    if steps := getattr(model, "steps", None):  # Later steps get what the first one makes.
        return is_pairwise(next((step for _, step in steps if hasattr(step, "fit")), None))
    if not isinstance(model, Estimator | type) and _is_tagged_pairwise(model):
        return True
    params = model.get_params() if has_params(model) else {}
    return any(
        value == "precomputed" and name.endswith(("kernel", "metric"))
        if isinstance(value, str)
        else is_pairwise(value)
        for name, value in params.items()
        if "__" not in name
    )


def count_rows(X: Any) -> int:
    """Return the number of rows of any table or vector."""
    if isinstance(X, Table):
        return X.n_rows
    shape = getattr(X, "shape", None) or (
        (len(X),) if hasattr(X, "__len__") else np.asarray(X).shape
    )
    if not shape:
        hint = " Collect it first." if hasattr(X, "collect") else ""
        raise TypeError(f"Expected an array, a list or a data frame; got {type(X).__name__}.{hint}")
    return int(shape[0])


def take_rows(X: Any, rows: Any) -> Any:
    """Return the rows at some positions, in the same kind of container. None stays None."""
    if X is None:
        return None
    if type(X) is np.ndarray:
        return X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]
    if isinstance(X, list | tuple | range):
        return [X[row] for row in np.asarray(rows).tolist()]
    if hasattr(X, "tocsr"):
        return (X if X.format in ("csr", "csc") else X.tocsr())[rows]
    if hasattr(X, "take"):  # Our tables, pandas, Arrow and subclasses of NumPy's array.
        return X[rows] if isinstance(X, np.ndarray) else X.take(rows)
    return X[rows] if hasattr(X, "__getitem__") else np.asarray(X)[rows]


def takes_argument(method: Any, name: str) -> bool:
    """Say whether a method or function has a parameter of this name."""
    return name in _parameter_names(getattr(method, "__func__", method))


def takes_weights(estimator: Any) -> bool:
    """Say whether the estimator's `fit` can be given sample weights."""
    return bool(_weight_arguments(estimator))


def uses_groups(estimator: Any) -> bool:
    """Say whether groups given to `fit` may matter. Our wrappers only pass them on."""
    if is_ours(estimator) and not hasattr(estimator, "cv"):
        return any(map(uses_groups, estimator._parts()))
    return hasattr(estimator, "fit") and _takes_groups(estimator)


def fit_arguments(estimator: Any, sample_weight: Any, groups: Any) -> dict[str, Any]:
    """Return the keyword arguments that give `fit` the weights, and the groups if it uses them."""
    arguments = {}
    if groups is not None and _takes_groups(estimator):
        arguments["groups"] = groups
    if sample_weight is None:
        return arguments
    if not (names := _weight_arguments(estimator)):
        raise TypeError(
            f"{type(estimator).__name__}.fit takes no sample_weight, so the weights would be "
            "ignored. Use an estimator that takes them, or pass none."
        )
    return arguments | dict.fromkeys(names, sample_weight)


def _is_tagged_pairwise(model: Any) -> bool:
    try:
        return bool(model.__sklearn_tags__().input_tags.pairwise)
    except AttributeError:  # It has no tags, or a mixin whose tags lack `BaseEstimator`'s.
        return False


def _declared(estimator: Estimator) -> list[Any]:
    """Return the `categorical_features` of each model within, with None where it has none."""
    own = getattr(estimator, "categorical_features", None)
    own = None if isinstance(own, str) else own
    inner = [features for part in estimator._parts() for features in _declared(part)]
    return inner if inner and own is None else [own, *inner]


def _takes_groups(estimator: Any) -> bool:
    # scikit-learn's searches take groups among their `**params`.
    is_search = hasattr(estimator, "cv") and takes_argument(estimator.fit, "params")
    return is_search or takes_argument(estimator.fit, "groups")


def _weight_arguments(estimator: Any) -> list[str]:
    """Return the names under which `fit` takes sample weights."""
    if takes_argument(estimator.fit, "sample_weight"):
        return ["sample_weight"]
    if steps := getattr(estimator, "steps", None):  # A foreign pipeline names each step's weights.
        if sklearn_glue.setting("enable_metadata_routing", False):
            return ["sample_weight"]
        steps = [(name, step) for name, step in steps if hasattr(step, "fit")]
        if not takes_weights(steps[-1][1]):
            return []
        return [f"{name}__{inner}" for name, step in steps for inner in _weight_arguments(step)]
    # Foreign wrappers pass their keyword arguments on.
    inner = getattr(estimator, "estimator", None) or getattr(estimator, "regressor", None)
    forwards = any(takes_argument(estimator.fit, name) for name in ("params", "fit_params"))
    return _weight_arguments(inner) if forwards and hasattr(inner, "fit") else []


@lru_cache(maxsize=256)
def _parameter_names(function: Any) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)
