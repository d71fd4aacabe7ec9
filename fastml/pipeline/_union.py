"""Several transformers of one table, side by side."""

import math
from collections.abc import Sequence
from typing import Any, Self

from fastml._core.composite import Named, default_names, named_list
from fastml._core.reshape import as_table
from fastml._core.rows import Rows
from fastml._core.schema import outline
from fastml._core.side_by_side import NameStyle, SideBySide
from fastml._core.slicing import selectable, take_columns
from fastml._core.steps import reads_tables
from fastml.pipeline._chain import Steps, all_or_nothing


class FeatureUnion(SideBySide):
    """Give the whole input to each of some transformers, and put the results side by side.

    The output is sparse if some part's is, and all are numbers.

    Parameters
    ----------
    transformer_list : list of (name, transformer)
        A transformer may also be "drop" or "passthrough". They are fitted in place.
    {shared}

    Attributes
    ----------
    named_transformers : dict
        The transformers by name, also as attributes. `union[name]` works too.
    output_indices_ : dict
        The slice of the output columns that each part makes.

    Examples
    --------
    >>> from fastml.preprocessing import MinMaxScaler
    >>> union = FeatureUnion([("raw", "passthrough"), ("unit", MinMaxScaler())])
    >>> union.fit_transform([[2], [6]])
    array([[2., 0.],
           [6., 1.]])
    """

    _rules = {**SideBySide._rules, "transformer_list": named_list(2, "(name, transformer) pairs")}
    _list_name = "transformer_list"

    sparse_threshold = math.inf
    transformer_list: Steps

    def __init__(
        self,
        transformer_list: Steps,
        *,
        n_jobs: int | None = None,
        transformer_weights: dict[str, float] | None = None,
        verbose: bool = False,
        verbose_feature_names_out: NameStyle = True,
    ) -> None:
        self._keep_params(locals())

    @property
    def named_transformers(self) -> Named:
        return Named(self.transformer_list)

    def __getitem__(self, name: str) -> Any:
        return self.named_transformers[name]

    @property
    def _reads_tables(self) -> bool:
        return all(map(reads_tables, self._parts()))

    @property
    def _fitted_parts(self) -> Sequence[Any]:
        return self._entries()

    @property
    def _positions(self) -> dict[int, list[int]]:  # type: ignore[override]
        every = list(range(self.n_features_in_))
        return {place: every for place, (_, part) in enumerate(self._entries()) if part != "drop"}

    def _fit(self, rows: Rows, encoded: bool, outputs: list[Any]) -> Self:
        with all_or_nothing(self):
            return super()._fit(rows, encoded, outputs)

    def _plan(self, X: Any) -> None:
        self.output_indices_ = dict.fromkeys(self.named_transformers, slice(0, 0))

    def _input_of(self, place: int, X: Any, positions: list[int]) -> Any:
        """Pass X on as it is, which may be a list of texts, unless its columns have moved."""
        if self.schema_.names is not None and outline(X).labels not in (None, self.schema_.labels):
            X = take_columns(selectable(X), positions, False, True)
        is_passed = isinstance(self.transformer_list[place][1], str)
        return as_table(X) if is_passed and not hasattr(X, "shape") else X


def make_union(
    *transformers: Any,
    n_jobs: int | None = None,
    verbose: bool = False,
    verbose_feature_names_out: NameStyle = True,
) -> FeatureUnion:
    """Return a `FeatureUnion` whose parts are named after their classes, in lower case."""
    named = list(zip(default_names(transformers), transformers, strict=True))
    return FeatureUnion(
        named, n_jobs=n_jobs, verbose=verbose, verbose_feature_names_out=verbose_feature_names_out
    )
