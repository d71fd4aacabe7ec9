"""Fit and apply the transformers and samplers inside a pipeline, whoever made them."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.interop import (
    count_rows,
    fit_arguments,
    fit_weighted,
    is_ours,
    take_params,
    take_rows,
    takes_argument,
    takes_tables,
    takes_weights,
)
from fastml._core.weights import read_weights


class Rows(NamedTuple):
    """A table with everything that goes with its rows. `params` are those of the steps to come."""

    X: Any
    y: Any
    weights: Any
    groups: Any
    params: dict[str, Any]

    def present(self) -> "Rows":
        """Return the rows of positive weight."""
        if self.weights is None:
            return self
        weights = np.asarray(read_weights(self.weights, count_rows(self.X)))
        rows = self._replace(weights=weights)
        if weights.all():
            return rows
        kept = np.flatnonzero(weights)
        return rows._follow(kept, take_rows(self.X, kept), self._take(self.y, kept, "y"))

    def fit(self, step: Any, **params: Any) -> Any:
        """Fit a step, and return it. Weights or groups in `params` replace the common ones."""
        weights, groups = self._own(params)
        return fit_weighted(step, self.X, self.y, weights, groups, **params)

    def fit_transform(self, step: Any, encoded: bool, **params: Any) -> Any:
        """Fit a transformer, and return its output: if `encoded`, perhaps as a table."""
        weights, groups = self._own(params)
        if _passes_tables(step):
            return step._fit_transform(self.X, self.y, weights, groups, encoded, **params)
        if weights is not None and not takes_weights(step):
            if not np.asarray(weights).all():
                fit_weighted(step, self.X, self.y, weights, groups, **params)
                return step.transform(self.X)
            weights = None
        params |= fit_arguments(step, weights, groups)
        if hasattr(step, "fit_transform"):
            return step.fit_transform(self.X, self.y, **params)
        step.fit(self.X, self.y, **params)
        return step.transform(self.X)

    def resample(self, sampler: Any, **params: Any) -> "Rows":
        """Return the rows that a sampler draws."""
        weights = None
        if self.weights is not None and takes_argument(sampler.fit_resample, "sample_weight"):
            X, y, weights = sampler.fit_resample(
                self.X, self.y, sample_weight=self.weights, **params
            )
        else:
            X, y = sampler.fit_resample(self.X, self.y, **params)
        if hasattr(sampler, "sample_indices_"):
            drawn = self._follow(sampler.sample_indices_, X, y)
            return drawn if weights is None else drawn._replace(weights=weights)
        if self.groups is not None or (self.weights is not None and weights is None):
            raise TypeError(
                f"{type(sampler).__name__} does not say which rows it drew (sample_indices_), so "
                f"{'sample_weight' if self.groups is None else 'groups'} cannot follow them."
            )
        return Rows(X, y, weights, None, self.params)

    def _own(self, params: dict[str, Any]) -> tuple[Any, Any]:
        return params.pop("sample_weight", self.weights), params.pop("groups", self.groups)

    def _follow(self, kept: Any, X: Any, y: Any) -> "Rows":
        """Return X and y, which are the rows at `kept`, with what goes with those."""
        weights = self._take(self.weights, kept, "sample_weight")
        params = take_params(self.params, count_rows(self.X), kept)
        return Rows(X, y, weights, self._take(self.groups, kept, "groups"), params)

    def _take(self, vector: Any, kept: Any, name: str) -> Any:
        if vector is not None and count_rows(vector) != count_rows(self.X):
            raise ValueError(
                f"Found inconsistent numbers of samples: {name} has {count_rows(vector):,} values "
                f"for {count_rows(self.X):,} rows."
            )
        return take_rows(vector, kept)


def transform_step(step: Any, X: Any, encoded: bool, **params: Any) -> Any:
    """Return a fitted transformer's output: if `encoded`, perhaps as a table."""
    if _passes_tables(step) and not params:
        return step._transform(X, encoded)
    return step.transform(X, **params)


def is_transformer(step: Any) -> bool:
    """Say whether the step can be fitted and then transform."""
    return hasattr(step, "fit") and (hasattr(step, "transform") or hasattr(step, "fit_transform"))


def is_sampler(step: Any) -> bool:
    """Say whether the step draws new training rows, as imbalanced-learn's samplers do."""
    return hasattr(step, "fit_resample")


def reads_tables(step: Any) -> bool:
    """Say whether the step before this one may hand it an encoded table."""
    return is_ours(step) and (getattr(step, "_reads_tables", False) or takes_tables(step))


def _passes_tables(step: Any) -> bool:
    return is_ours(step) and hasattr(step, "_fit_transform")
