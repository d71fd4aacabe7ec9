"""A later batch of `partial_fit` may bring new categories, for which earlier sums need room."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastml._core.codes import integer_codes
from fastml._core.column import in_order
from fastml._core.indicators import Indicators
from fastml._core.reshape import columns_of, with_unseen_as_levels
from fastml._core.schema import Schema, unseen_reported
from fastml._core.table import Table
from fastml._core.values import Array, Floats, object_array


def read_batch(earlier: Schema, X: Any, n_jobs: int | None) -> Table:
    """Read X by the earlier schema, widened by X's new levels. Those of an order come last."""
    with unseen_reported():
        table = earlier.with_empty_as_numbers().read(X, n_jobs)
    if not (unseen := table.unseen):
        return table
    table = with_unseen_as_levels(table)
    columns = {
        index: replace(column, levels=object_array(in_order(column.levels.tolist())))
        for index, column in table.schema.special.items()
        if index in unseen and not column.ordered
    }
    schema, data = table.schema.with_columns(columns), columns_of(table)
    for index in columns:
        codes = np.append(moved_levels(table.schema, schema, index), np.nan)
        data[index] = codes[integer_codes(data[index])]
    return Table(schema, data, table.n_rows)


def moved_levels(earlier: Schema, later: Schema, index: int) -> Array:
    """Return the later code of each level that a column had earlier."""
    code_of = later.special[index].code_of
    return np.array([code_of[level] for level in earlier.special[index].code_of], np.intp)


class Widening:
    """The `indicators` of earlier rows and a batch together, and the way to them from the old."""

    def __init__(
        self, earlier: Indicators, earlier_weight: float, batch: Table, weights: Floats | None
    ) -> None:
        totals = {index: batch.level_weights(index, weights) for index in earlier.shares}
        slots = {j: np.append(moved_levels(earlier.schema, batch.schema, j), -1) for j in totals}
        for index, shares in earlier.shares.items():
            totals[index] = totals[index].astype(np.float64)
            totals[index][slots[index]] += earlier_weight * shares
        self.indicators = later = Indicators(batch.schema, totals, earlier.drop_first)
        self.adds_terms = len(later.sources) > len(earlier.sources)
        # Where each earlier term goes; and each baseline that gets a term, with its old fellows.
        self._places = np.searchsorted(later.sources, earlier.sources)
        self._baselines: list[tuple[int, Array]] = []
        for index, shares in earlier.shares.items():
            fellows, shown = np.flatnonzero(earlier.sources == index), later.shown(index)
            place_of = np.full(len(totals[index]), -1)
            place_of[shown] = np.searchsorted(later.sources, index) + np.arange(len(shown))
            places = place_of[slots[index][shares > 0]]
            self._places[fellows] = places[int(earlier.drop_first) :]
            if earlier.drop_first and places[0] >= 0:
                self._baselines.append((places[0], fellows))

    def restate(self, values: Floats, constant: Floats | float = 0.0) -> Floats:
        """Return values, with earlier terms and then any targets on the last axis, in later terms.

        A category's levels add up to `constant`: 1 for a mean, and 0 for a gap from one.
        """
        if not self.adds_terms:
            return values
        p = len(self._places)
        terms = np.zeros((*values.shape[:-1], len(self.indicators.sources)))
        terms[..., self._places] = values[..., :p]
        for place, fellows in self._baselines:
            terms[..., place] = constant - values[..., fellows].sum(axis=-1)
        return np.concatenate([terms, values[..., p:]], axis=-1)
