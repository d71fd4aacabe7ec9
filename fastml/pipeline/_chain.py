"""Pass a table along a list of steps, encoded for as long as they can take it so."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastml._core.composite import NamedParts, addressed_to
from fastml._core.estimator import clone
from fastml._core.interop import runs_users_code
from fastml._core.reshape import as_table, new_table
from fastml._core.rows import Rows
from fastml._core.schema import outline
from fastml._core.steps import (
    fit_transform_step,
    is_sampler,
    reads_tables,
    resample_step,
    transform_step,
)
from fastml._core.table import Table
from fastml._core.values import Array

Steps = Sequence[tuple[str, Any]]


def fit_chain(
    steps: Any,
    rows: Rows,
    encoded: bool | None,
    table_params: Collection[str],
    memory: Any,
    verbose: bool,
) -> Rows:
    """Fit each step on the output of the one before, and return the last one's output.

    Its X may be a table if `encoded`, and is not computed if that is None. The arguments named in
    `table_params` pass through the steps before the one that takes them. With a `memory`, fitted
    copies take the places of foreign transformers in `steps`.
    """
    has_columns = hasattr(type(rows.X), "columns") or isinstance(rows.X, Table)
    is_named = has_columns and outline(rows.X).names is not None
    for place, (name, step) in enumerate(steps):
        if is_skipped(step):
            continue
        started, later = time.perf_counter(), steps[place + 1 :]
        if is_named and isinstance(rows.X, np.ndarray) and accepts_table(steps[place:], False):
            rows = rows._replace(X=_with_names(rows.X, steps[:place]))
        params = addressed_to(rows.params, name)
        for key in params.keys() & table_params:
            params[key] = _passed_each(steps, params[key], place)
        if not later and encoded is None:
            rows.with_params(params).fit(step)
        elif is_sampler(step):
            rows = resample_step(step, rows, params)
        else:
            given = rows.with_params(params), accepts_table(later, bool(encoded))
            # Our own steps fit in less time than it takes to hash their input.
            if later and memory is not None and runs_users_code(step):
                fitted, X = _cached(memory)(clone(step), *given)
                steps[place] = name, fitted
            else:
                X = fit_transform_step(step, *given)
            rows = rows._replace(X=X)
        if verbose:
            seconds = time.perf_counter() - started
            print(f"[Pipeline] step {place + 1} of {len(steps)}, {name}: {seconds:.1f} s")
    return rows


def pass_through(
    steps: Steps, X: Any, n_steps: int, encoded: bool = False, params: Mapping[str, Any] = {}
) -> Any:
    """Transform X by the first `n_steps`, into the form that the next one takes."""
    for place, (name, step) in enumerate(steps[:n_steps]):
        if not (is_skipped(step) or is_sampler(step)):
            encode = accepts_table(steps[place + 1 :], encoded)
            X = transform_step(step, X, encode, **addressed_to(params, name))
    return X


def output_names(steps: Steps, names: Any = None) -> Any:
    """Return the names of the columns that the steps make of those given."""
    for name, step in applied(steps):
        if not hasattr(step, "get_feature_names_out"):
            raise AttributeError(
                f"Step {name!r} has no get_feature_names_out. If it is the final model, use "
                "pipeline[:-1].get_feature_names_out()."
            )
        names = step.get_feature_names_out(names)
    return names


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def applied(steps: Steps) -> Steps:
    """Return the steps that act after `fit`."""
    return [(name, step) for name, step in steps if not (is_skipped(step) or is_sampler(step))]


def accepts_table(steps: Steps, at_the_end: bool) -> bool:
    """Say whether these steps may be given an encoded table, which samplers pass on."""
    for _, step in steps:
        if not is_skipped(step) and not (is_sampler(step) and reads_tables(step)):
            return reads_tables(step)
    return at_the_end


@contextmanager
def all_or_nothing(whole: Any) -> Iterator[None]:
    """Give a pipeline or union, and all that it fits in place, its attributes back on failure."""
    parts = [whole]
    for part in parts:
        if isinstance(part, NamedParts):
            inner = part._entries()
        else:
            inner = getattr(part, "steps", None) or getattr(part, "transformer_list", ())
        parts += [step for _, step, *_ in inner if hasattr(step, "__dict__")]
    saved = [vars(part).copy() for part in parts]
    try:
        yield
    except BaseException:
        for part, state in zip(parts, saved, strict=True):
            part.__dict__ = state
        raise


def _passed_each(steps: Steps, given: Any, n_steps: int) -> Any:
    """Transform a table, or each of a tuple of them."""
    if isinstance(given, tuple):
        return tuple(_passed_each(steps, table, n_steps) for table in given)
    return pass_through(steps, given, n_steps)


def _cached(memory: Any) -> Any:
    from joblib import Memory

    return (Memory(memory, verbose=0) if isinstance(memory, str) else memory).cache(
        _fit_with_output
    )


def _fit_with_output(step: Any, rows: Rows, encoded: bool) -> tuple[Any, Any]:
    return step, fit_transform_step(step, rows, encoded)


def _with_names(matrix: Array, makers: Steps) -> Any:
    """Give an array its column names, if the steps that made it know them."""
    try:
        names = output_names(makers)
    except AttributeError:
        return matrix
    if names is None or matrix.shape[1:] != (len(names),):
        return matrix
    table = as_table(matrix)
    return new_table(table.data, table.n_rows, list(map(str, names)), table.schema.special)
