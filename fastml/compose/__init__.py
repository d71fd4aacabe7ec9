"""Treat different columns, or the target, in different ways."""

from fastml.compose._columns import ColumnTransformer, make_column_transformer
from fastml.compose._selection import make_column_selector
from fastml.compose._target import TransformedTargetRegressor

__all__ = [
    "ColumnTransformer",
    "TransformedTargetRegressor",
    "make_column_selector",
    "make_column_transformer",
]
