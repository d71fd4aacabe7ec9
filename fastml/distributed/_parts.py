"""Partitions as models take them: encoded by the schema and the classes of the whole table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastml._core.schema import Schema, unseen_reported
from fastml._core.table import Table
from fastml._core.targets import encode_labels, positions
from fastml._core.values import Array
from fastml._core.weights import Weights
from fastml.distributed._partitions import Raw
from fastml.distributed._survey import weights_of

# Takes y, the number of rows and their weights.
TargetReader = Callable[[Any, int, Weights | None], Array]


@dataclass(frozen=True)
class Part:
    """Rows of partition `number`. Where there are classes, `targets` are their codes."""

    number: int
    table: Table
    targets: Array
    weights: Weights | None

    def __sizeof__(self) -> int:
        """Tell a worker how much memory it would free by moving this to disk."""
        data = self.table.data
        if self.table.is_sparse:
            data = [data.data, data.indices, data.indptr]
        arrays = [*(data if isinstance(data, list) else [data]), self.targets, self.weights]
        return sum(getattr(array, "nbytes", 0) for array in arrays)

    def subset(self, rows: Array) -> "Part":
        weights = None if self.weights is None else self.weights[rows]
        return Part(self.number, self.table.subset(rows), self.targets[rows], weights)

    def weighed(self, factors: Weights) -> "Part":
        """Return these rows with each weight multiplied by the row's factor."""
        return replace(self, weights=factors if self.weights is None else factors * self.weights)


def part_reader(schema: Schema, read_targets: TargetReader) -> Callable[[Raw], Part | None]:
    """Return the task that encodes a partition. One that has no weight has no rows."""

    def read(raw: Raw) -> Part | None:
        weights = weights_of(raw)
        if weights is not None and not weights.any():
            return None
        with unseen_reported():  # Only rows of no weight have unseen levels.
            table = schema.read(raw.X)
        table.unseen = {}
        return Part(raw.number, table, read_targets(raw.y, table.n_rows, weights), weights)

    return read


def class_reader(classes: Array) -> TargetReader:
    """Return the reader of each label's position among `classes`, or else -1."""

    def read(y: Any, n_rows: int, _: Weights | None) -> Array:
        labels, codes = encode_labels(y, n_rows)
        return positions(labels, classes).astype(np.int32).take(codes)

    return read


def joined(parts: Sequence[Part]) -> Part:
    """Return all of the parts' rows, in order."""
    first, tables = parts[0], [part.table for part in parts]
    data: Any
    if first.table.is_sparse:
        from scipy.sparse import vstack

        data = vstack([table.data for table in tables], "csr")
    elif any(isinstance(table.data, list) for table in tables):
        columns = range(first.table.n_columns)
        data = [np.concatenate([table.column(j) for table in tables]) for j in columns]
    else:
        data = np.concatenate([table.data for table in tables])
    targets = np.concatenate([part.targets for part in parts])
    weights = [part.weights for part in parts if part.weights is not None]
    table = Table(first.table.schema, data, len(targets))
    return Part(first.number, table, targets, np.concatenate(weights) if weights else None)
