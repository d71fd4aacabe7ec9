"""Tables made from the columns of other tables, without copying dense values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastml._core.column import Column, learn_column
from fastml._core.schema import Schema, read_table
from fastml._core.table import Table
from fastml._core.values import Array


def as_table(X: Any) -> Table:
    """Encode any table, leaving the judgement of its text to the model that gets it."""
    return X if isinstance(X, Table) else read_table(X, lenient=True)


def new_table(
    data: Any, n_rows: int, labels: list[str] | None, special: dict[int, Column]
) -> Table:
    """Return a table of this data, with the `special` columns renamed for their new places."""
    renamed = {}
    for index, column in special.items():
        name = f"x{index}" if labels is None else labels[index]
        renamed[index] = column if column.name == name else replace(column, name=name)
    n_columns = len(data) if isinstance(data, list) else data.shape[1]
    return Table(Schema(n_columns, labels, renamed), data, n_rows)


def columns_of(table: Table) -> list[Array]:
    """Return a dense table's columns in a new list."""
    return list(table.data if isinstance(table.data, list) else table.data.T)


def select_columns(table: Table, positions: Sequence[int]) -> Table:
    """Return the columns at some positions."""
    table = with_unseen_as_levels(table)
    schema = table.schema
    data: Any = table.data[:, positions] if table.is_sparse else list(map(table.column, positions))
    if table.is_sparse and list(positions) != sorted(positions):
        data.sort_indices()
    labels = None if schema.names is None else schema.names[positions].tolist()
    special = {k: schema.special[j] for k, j in enumerate(positions) if j in schema.special}
    return new_table(data, table.n_rows, labels, special)


def join_columns(tables: Sequence[Table], labels: list[str] | None) -> Table:
    """Return dense tables of the same rows side by side."""
    data: list[Array] = []
    special: dict[int, Column] = {}
    for table in tables:
        special |= {len(data) + j: column for j, column in table.schema.special.items()}
        data += columns_of(table)
    return new_table(data, tables[0].n_rows, labels, special)


def with_unseen_as_levels(table: Table) -> Table:
    """Return the table with its unseen categories as further levels, after the known ones."""
    if not table.unseen:
        return table
    data, widened = columns_of(table), {}
    for index, unseen in table.unseen.items():
        column = table.schema.special[index]
        extra, codes = learn_column(column.name, unseen._replace(declared=True), True)
        data[index] = np.where(np.isnan(codes), data[index], codes + len(column.levels))
        widened[index] = replace(column, levels=np.concatenate([column.levels, extra.levels]))
    return Table(table.schema.with_columns(widened), data, table.n_rows)


def with_booleans_as_numbers(table: Table) -> Table:
    """Return the table with 0 and 1 in its boolean columns."""
    schema = table.schema
    others = {j: column for j, column in schema.special.items() if column.kind != "boolean"}
    if len(others) == len(schema.special):
        return table
    return Schema(schema.n_columns, schema.labels, others).read(table)
