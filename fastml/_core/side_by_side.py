"""Transformers whose parts each transform the same rows, with the results joined."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.composite import (
    NamedParts,
    address,
    addressed_to,
)
from fastml._core.estimator import Traits, fitting
from fastml._core.interop import count_rows
from fastml._core.output import is_sparse, join_frames, side_by_side, to_array, to_frame
from fastml._core.parameters import N_JOBS, Boolean, Choice, Instance, Satisfies
from fastml._core.picking import pick_columns
from fastml._core.reshape import as_table, join_columns, new_table
from fastml._core.rows import Rows
from fastml._core.schema import Schema, outline, require_cells
from fastml._core.steps import fit_transform_step, is_transformer, transform_step
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.transformer import Output, Transformer
from fastml._core.values import object_array, quote

NameStyle = bool | str | Callable[[str, str], str]

PART = Choice("drop", "passthrough") | Satisfies(is_transformer, "a transformer")

_SECONDS_A_CELL = 1e-8
_SHARED_PARAMETERS = """\
n_jobs : int, optional
    If given, the parts run at once on this many threads. Otherwise each in turn uses them all.
transformer_weights : dict, optional
    A factor for the output of each named part.
verbose : bool, default=False
    Whether to print the time that each part takes to fit.
verbose_feature_names_out : bool, str or callable, default=True
    True makes the names `part__column`, and False leaves them bare. A format string or a
    function gets `transformer_name` and `feature_name`."""


class SideBySide(NamedParts, Transformer):
    """The base of `ColumnTransformer` and `FeatureUnion`, which say what each part gets."""

    _rules = {
        "n_jobs": N_JOBS,
        "transformer_weights": Instance(dict) | Choice(None),
        "verbose": Boolean() | Choice(0, 1),
        "verbose_feature_names_out": Boolean() | Instance(str) | Satisfies(callable, "a function"),
    }
    # Parts may go by the columns' original dtypes, and unused columns may hold anything.
    _traits = Traits(missing=True, sparse=True, tables=False)
    _shared_parameters = _SHARED_PARAMETERS

    sparse_threshold: float
    n_jobs: int | None
    transformer_weights: dict[str, float] | None
    verbose: bool
    verbose_feature_names_out: NameStyle

    output_indices_: dict[str, slice]
    # For each part that makes output: its place in `_fitted_parts`, and its columns' in fit.
    _positions: dict[int, list[int]]

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit each part. `name__key` is an argument for the `fit` of one."""
        rows = Rows(self._opened(X), y, sample_weight, groups, params)
        return self._fit(rows.present(), True, [])

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Any:
        """Fit, and transform the same rows."""
        return self._fit_transform(X, y, sample_weight, groups, False, **params)

    def transform(self, X: Any, **params: Any) -> Any:
        """Return the parts' outputs side by side, in the container chosen by `set_output`."""
        return self._transform(X, False, **params)

    def set_output(self, *, transform: Output | None = None) -> Self:
        """Choose what this and its parts return: "default" arrays, "pandas" or "polars" frames."""
        super().set_output(transform=transform)
        for part in self._parts() + [part for _, part, *_ in self._fitted_parts]:
            if transform is not None and hasattr(part, "set_output"):
                part.set_output(transform=transform)
        return self

    @property
    def _fitted_parts(self) -> Sequence[Any]:
        """The `(name, part, ...)` that are, or are about to be, fitted."""
        raise NotImplementedError

    def _plan(self, X: Any) -> None:
        """Settle `_fitted_parts` and `_positions`, and give `output_indices_` empty slices."""
        raise NotImplementedError

    def _opened(self, X: Any) -> Any:
        """Return the caller's X as `_input_of` takes it."""
        return X

    def _input_of(self, place: int, X: Any, positions: list[int]) -> Any:
        """Return what a part gets, whose columns stand at these positions in X."""
        raise NotImplementedError

    def _check_params(self) -> None:
        super()._check_params()
        for name, part, *_ in self._entries():
            PART.check(f"The transformer {name!r}", part)
        names = {"remainder", *(name for name, *_ in self._entries())}
        if unknown := sorted((self.transformer_weights or {}).keys() - names):
            raise ValueError(f"transformer_weights has {quote(unknown)}, which names no part.")

    @fitting
    def _fit(self, rows: Rows, encoded: bool, outputs: list[Any]) -> Self:
        """Fit the parts, and append what they make of these rows to `outputs`."""
        self._adopt_schema(outline(rows.X))
        require_cells(rows.n_rows, self.n_features_in_)
        self._plan(rows.X)
        params = address(rows.params, "fit", self._fitted_parts)

        def fit(name: str, part: Any, columns: Any) -> Any:
            started, own = time.perf_counter(), addressed_to(params, name)
            output = fit_transform_step(part, rows._replace(X=columns).with_params(own), encoded)
            if self.verbose:
                print(f"[{type(self).__name__}] {name}: {time.perf_counter() - started:.1f} s")
            return output

        outputs += self._run(fit, rows.X, range(self.n_features_in_))
        sizes = list(map(_measure, outputs))
        widths = dict(zip(self._positions, (width for width, _ in sizes), strict=True))
        edges = [0, *accumulate(widths.values())]
        for place, start, stop in zip(widths, edges, edges[1:], strict=False):
            self.output_indices_[self._fitted_parts[place][0]] = slice(start, stop)
        self._frame_labels = {
            place: outline(output).labels
            for place, output in zip(widths, outputs, strict=True)
            if hasattr(type(output), "columns")
        }
        self.sparse_output_ = (
            any(is_sparse(o.data if isinstance(o, Table) else o) for o in outputs)
            and sum(n for _, n in sizes) < self.sparse_threshold * count_rows(rows.X) * edges[-1]
            and all(map(_is_numbers, outputs))
        )
        return self

    def _fit_transform(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, encoded: bool, **params: Any
    ) -> Any:
        X, outputs = self._opened(X), list[Any]()
        self._fit(Rows(X, y, sample_weight, groups, params), encoded, outputs)
        return self._join(outputs, X, encoded)

    def _transform(self, X: Any, encoded: bool, **params: Any) -> Any:
        self._check_fitted()
        X, params = self._opened(X), address(params, "transform", self._fitted_parts)

        def transform(name: str, part: Any, columns: Any) -> Any:
            return transform_step(part, columns, encoded, **addressed_to(params, name))

        return self._join(self._run(transform, X, self._locate(outline(X))), X, encoded)

    def _locate(self, found: Schema) -> Any:
        """Return the place in a new table of each column of `fit` that is used."""
        schema = self.schema_
        if schema.names is None or found.names is None or schema.labels == found.labels:
            if found.n_columns != schema.n_columns:
                hint = " Reshape your data if it is one row." * (found.n_columns == 1)
                raise ValueError(
                    f"X has {found.n_columns} features, but {type(self).__name__} is expecting "
                    f"{schema.n_columns} features as input.{hint}"
                )
            return range(schema.n_columns)
        used = sorted(set().union(*self._positions.values()))
        return dict(zip(used, pick_columns(schema.names[used], found, "A selection"), strict=True))

    def _run(self, act: Callable[[str, Any, Any], Any], X: Any, place_of: Any) -> list[Any]:
        """Return the output of each part that has any. `act` runs those that are transformers."""
        n_rows = count_rows(X)

        def run(place: int) -> Any:
            name, part, *_ = self._fitted_parts[place]
            given = self._input_of(place, X, [place_of[j] for j in self._positions[place]])
            output = given if isinstance(part, str) else act(name, part, given)
            if not isinstance(output, Table):
                output = output if hasattr(output, "shape") else np.asarray(output)
                # A polars frame with no columns has no rows either.
                if len(output.shape) != 2 or (output.shape[1] and output.shape[0] != n_rows):
                    raise ValueError(
                        f"The output of {name!r} must be 2-D, with {n_rows:,} rows, but has shape "
                        f"{output.shape}."
                    )
            factor = (self.transformer_weights or {}).get(name)
            return output if factor is None else to_array(output) * factor

        if self.n_jobs is None:
            return list(map(run, self._positions))
        cost = n_rows * self.n_features_in_ * _SECONDS_A_CELL
        with Job(self.n_jobs, cost=cost, label="Transforming columns") as job:
            return job.map(run, self._positions)

    def _join(self, outputs: list[Any], X: Any, encoded: bool) -> Any:
        n_rows = count_rows(X)
        if not (widths := [_measure(output)[0] for output in outputs]) or not any(widths):
            return self._present(np.empty((n_rows, 0)), X)
        outputs = [output for output, width in zip(outputs, widths, strict=True) if width]
        if self._output != "default":
            names = np.split(self.get_feature_names_out(), np.cumsum(widths)[:-1])
            parts = zip(outputs, filter(len, names), strict=True)
            return join_frames([to_frame(o, own, self._output, X) for o, own in parts])
        if not encoded:
            return self._present(side_by_side(list(map(to_array, outputs)), self.sparse_output_), X)
        if self.sparse_output_:
            table = as_table(side_by_side(list(map(to_array, outputs)), True))
            return new_table(table.data, n_rows, self._labels_out, {})
        return join_columns([_dense_table(output) for output in outputs], self._labels_out)

    def _names_out(self, names: list[str]) -> list[str]:
        style = self.verbose_feature_names_out
        combine = style if callable(style) else _formatter(style)
        combined = []
        for place, positions in self._positions.items():
            name = self._fitted_parts[place][0]
            own = self._names_of(place, [names[j] for j in positions])
            combined += [combine(name, str(column)) for column in own]
        if repeated := [name for name, count in Counter(combined).items() if count > 1]:
            raise ValueError(
                f"Output columns would share the names {quote(repeated)}. Set "
                "verbose_feature_names_out=True to prefix them with their transformers' names."
            )
        return combined

    def _names_of(self, place: int, names: list[str]) -> Any:
        """Return a part's output names: its own, its frame's, or else numbers after its input's."""
        name, part, *_ = self._fitted_parts[place]
        if isinstance(part, str):
            return names
        try:
            return part.get_feature_names_out(object_array(names))
        except AttributeError:
            width = self.output_indices_[name].stop - self.output_indices_[name].start
            numbered = [f"{'_'.join(names[:3])}_{k}" for k in range(width)]
            return self._frame_labels.get(place, numbered)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = [
            p.__sklearn_tags__().input_tags for p in self._parts() if hasattr(p, "__sklearn_tags__")
        ]
        tags.input_tags.sparse = all(each.sparse for each in inner)
        tags.input_tags.allow_nan = all(each.allow_nan for each in inner)
        return tags


def _measure(output: Any) -> tuple[int, int]:
    """Return the number of columns, and of stored cells."""
    if isinstance(output, Table):
        return output.n_columns, output.n_cells
    n_rows, n_columns = output.shape
    return n_columns, output.nnz if is_sparse(output) else n_rows * n_columns


def _is_numbers(output: Any) -> bool:
    if is_sparse(output) or not _measure(output)[0]:
        return True
    kinds = {column.kind for column in as_table(output).schema.special.values()}
    return kinds <= {"boolean", "empty"}


def _dense_table(output: Any) -> Table:
    table = as_table(output)
    return as_table(side_by_side([table.data], False)) if table.is_sparse else table


def _formatter(style: bool | str) -> Callable[[str, str], str]:
    if not isinstance(style, str):
        style = "{transformer_name}__{feature_name}" if style else "{feature_name}"
    return lambda part, column: style.format(transformer_name=part, feature_name=column)
