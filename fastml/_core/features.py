"""A table as one matrix in which distances mean something."""

from typing import Any

import numpy as np

from fastml._core.parameters import Boolean, Choice
from fastml._core.spread import column_spread
from fastml._core.table import Table
from fastml._core.values import Array

STANDARDIZE = Choice("auto") | Boolean()


class Features:
    """Turns categories into indicators and, if asked, standardises the other columns.

    "auto" standardises a table that has categories or dates, which share no unit with its numbers.
    Sparse columns are scaled but not centred.
    """

    def __init__(
        self, table: Table, weights: Array | None, standardize: bool | str, n_jobs: int | None
    ) -> None:
        self.indicators = table.indicators(weights)
        self.means: Array | None = None
        self.scales: Array | None = None
        if not table.schema.is_numeric if standardize == "auto" else standardize:
            spread, sources = column_spread(table, weights, n_jobs), self.indicators.sources
            is_number = ~np.isin(sources, list(self.indicators.shares))
            self.scales = np.where(is_number, spread.scale[sources], 1)
            self.means = np.where(is_number & (not table.is_sparse), spread.mean[sources], 0)

    @property
    def n_columns(self) -> int:
        return len(self.indicators.sources)

    def matrix(self, table: Table) -> Any:
        """Return a table of the training schema as one matrix: its own, if it needs no change."""
        matrix = self.indicators.matrix(table)
        if self.means is None or self.scales is None:
            return matrix
        if not isinstance(matrix, np.ndarray):
            if not self.means.any():
                values = matrix.data / self.scales[matrix.indices]
                return type(matrix)((values, matrix.indices, matrix.indptr), shape=matrix.shape)
            matrix = matrix.toarray()
        matrix = matrix.astype(np.float64, copy=matrix is table.data)
        matrix -= self.means
        matrix /= self.scales
        return matrix

    def is_intact(self) -> bool:
        """Say whether loaded state is consistent."""
        return self.indicators.is_intact() and all(
            array is None or (array.shape == (self.n_columns,) and array.dtype == np.float64)
            for array in (self.means, self.scales)
        )
