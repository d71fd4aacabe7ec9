"""One view of a fitted model, whether it was given a formula or a table."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.table import Table
from fastml._core.values import Array
from fastml._core.weights import Weights, read_weights
from fastml.inference._excerpt import Excerpt
from fastml.inference._model import FormulaModel
from fastml.linear_model import LinearRegression


class Fit(NamedTuple):
    """The caller's model as `given`, and the plain `model` that it is or holds.

    `names` and `owners` give each slope's name and term. `factors` has the parts of each term, by
    which an interaction contains its main effects.
    """

    given: Any
    model: Any
    summary: Any
    terms: list[str]
    factors: list[frozenset[int]]
    names: list[str]
    owners: Array

    @property
    def is_linear(self) -> bool:
        return isinstance(self.model, LinearRegression)

    def read(
        self, X: Any, y: Any, weights: Any
    ) -> tuple[Table, Any, Weights | None, Excerpt | None]:
        """Read the training rows again, as the plain model had them."""
        given = self.given
        if not isinstance(given, FormulaModel):
            table = given._read_table(X)
            return table, y, read_weights(weights, table.n_rows), None
        rows, y, weights, _ = given._examples(X, y, weights, given._precision)
        return given.coding_.read(rows, given.n_jobs), y, weights, rows


def open_fit(given: Any, caller: str, *kinds: type) -> Fit:
    """Open a fitted model that must be, or be a formula over, one of `kinds`."""
    model = given
    if isinstance(given, FormulaModel):
        given._check_fitted()
        model = given.model_
    if not isinstance(model, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        found = f"{type(model).__name__} from {type(model).__module__.partition('.')[0]}"
        raise TypeError(f"{caller} takes fastml's {wanted}, plain or by formula; got {found}.")
    summary = given.summary()
    if np.isnan(summary.df_resid):
        raise ValueError(" ".join([f"{caller} needs a fit that has tests.", *summary.notes]))
    if not isinstance(given, FormulaModel):
        terms, indicators = [column.name for column in given.schema_.columns], given.indicators_
        factors = [frozenset([place]) for place in range(len(terms))]
        names, owners = indicators.names.tolist(), indicators.sources
    else:
        terms, factors = given.coding_.term_names, list(map(frozenset, given.coding_.formula.terms))
        names, owners, _ = given.coding_.outputs
    return Fit(given, model, summary, terms, factors, names, owners)
