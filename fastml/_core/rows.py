"""A table together with everything that goes with its rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._core.interop import (
    count_rows,
    fit_arguments,
    is_pairwise,
    shared_input,
    take_rows,
    takes_weights,
)
from fastml._core.weights import read_weights


class Rows(NamedTuple):
    """The arguments of a `fit`, in the caller's containers. `params` are any further ones."""

    X: Any
    y: Any = None
    weights: Any = None
    groups: Any = None
    params: Mapping[str, Any] = {}

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any, groups: Any, params: Mapping[str, Any] | None
    ) -> "Rows":
        """Gather and check a caller's arguments."""
        return cls(X, y, sample_weight, groups).with_params(params or {}).checked()

    @property
    def n_rows(self) -> int:
        return count_rows(self.X)

    def with_params(self, params: Mapping[str, Any]) -> "Rows":
        """Replace the further arguments. Weights or groups among them replace the rows' own."""
        rest = dict(params)
        weights, groups = rest.pop("sample_weight", self.weights), rest.pop("groups", self.groups)
        return Rows(self.X, self.y, weights, groups, rest)

    def checked(self) -> "Rows":
        """Refuse lengths that disagree, and read the weights."""
        n_rows = self.n_rows
        for name, values in ("y", self.y), ("groups", self.groups):
            if values is not None and (length := count_rows(values)) != n_rows:
                raise ValueError(
                    f"Found inconsistent numbers of samples: {name} has {length:,} values for "
                    f"{n_rows:,} rows."
                )
        return self._replace(weights=read_weights(self.weights, n_rows))

    def encoded_for(self, models: Sequence[Any], n_jobs: int | None) -> "Rows":
        """Encode the table once, if all of the models can share it."""
        return self._replace(X=shared_input(models, self.X, n_jobs))

    def present(self) -> "Rows":
        """Return the rows of positive weight."""
        if self.weights is None:
            return self
        rows = self.checked()
        return rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights))

    def take(self, kept: Any) -> "Rows":
        """Return the rows at some positions."""
        return self.follow(kept, take_rows(self.X, kept), take_rows(self.y, kept))

    def follow(self, kept: Any, X: Any, y: Any) -> "Rows":
        """Return X and y, which stand for the rows at `kept`, with what goes with those."""
        params = {
            name: take_rows(value, kept) if _has_rows(value, self.n_rows) else value
            for name, value in self.params.items()
        }
        return Rows(X, y, take_rows(self.weights, kept), take_rows(self.groups, kept), params)

    def fold(self, model: Any, train: Any, test: Any) -> tuple["Rows", "Rows"]:
        """Return both sides of a split. A table of pairs keeps only the training rows' columns."""
        sides = self.take(train), self.take(test)
        if not is_pairwise(model):
            return sides
        if np.shape(self.X) != (self.n_rows,) * 2:
            raise ValueError("With a precomputed kernel or metric, X must be a square matrix.")
        first, second = (side._replace(X=pairs_with(side.X, train)) for side in sides)
        return first, second

    def fit(self, model: Any) -> Any:
        """Fit a model in place, and return it. Groups go only to one that can use them.

        A transformer that takes no weights gets the rows of positive weight. Any other is refused.
        """
        if self.weights is not None and _learns_from_present_rows(model):
            return self.present()._replace(weights=None).fit(model)
        model.fit(self.X, self.y, **fit_arguments(model, self.weights, self.groups), **self.params)
        return model


def pairs_with(X: Any, rows: Any) -> Any:
    """Return the columns of a precomputed kernel or metric that stand for some training rows."""
    return take_rows((np.asarray(X) if isinstance(X, list) else X).T, rows).T


def _has_rows(value: Any, n_rows: int) -> bool:
    sized = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    return sized and count_rows(value) == n_rows


def _learns_from_present_rows(model: Any) -> bool:
    only_transforms = hasattr(model, "transform") and not hasattr(model, "predict")
    return only_transforms and not takes_weights(model)
