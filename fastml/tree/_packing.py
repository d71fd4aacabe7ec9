"""The stored form of trees: their arrays end to end, with small whole numbers in 8 or 16 bits.

Unpacking checks everything, since the kernels trust every index in a tree.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._core.schema import Schema
from fastml._core.values import Array
from fastml._kernels.nodes import MULTIWAY
from fastml._kernels.packing import join_nodes, part_nodes
from fastml._kernels.soundness import check_classes, check_shapes, check_splits
from fastml.tree._levels import level_starts, split_kinds

if TYPE_CHECKING:
    from fastml.tree._structure import Tree

Packed = dict[str, Any]

# Few trees have these, and one that does is packed alone.
EXTRAS = (
    "is_multiway",
    "is_fractional",
    "branch_levels",
    "split_counts",
    "split_values",
    "term_columns",
    "terms",
)

_JOINED = ("leaf_weights", "leaf_counts", "leaf_classes", "leaf_shares", "level_ranks")
# These are mostly small whole numbers: a full-grown classifier's leaves are pure.
_NARROWED = ("right", "tests", "leaf_payloads", "leaf_impurity", "leaf_weights", "leaf_counts")


def pack(trees: Sequence["Tree"]) -> Packed:
    """Return the stored form of one tree, or of several that share a schema and have no extras."""
    words, impurity, *others = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("words", "impurity", *_JOINED)
    )
    _require(len(impurity) == len(words), "the shape of impurity")
    arrays = part_nodes(words, impurity) | dict(zip(_JOINED, others, strict=True))
    return {
        "schema": trees[0].schema,
        "class_count": trees[0].class_count,
        "sizes": np.array([len(tree.words) for tree in trees], np.int32),
        **arrays,
        **{name: _narrowed(arrays[name]) for name in _NARROWED},
        **trees[0].extras(),
    }


def unpack(packed: Packed) -> list[dict[str, Any]]:
    """Return each tree's attributes, or raise `ValueError`."""
    schema, n_classes, sizes = packed["schema"], packed["class_count"], packed["sizes"]
    _require(type(schema) is Schema, "the schema")
    _require(type(n_classes) is int and 0 <= n_classes < 2**31, "class_count")
    read = partial(_read, packed)
    starts = np.append(0, read("sizes", np.int32, np.size(sizes)).cumsum(dtype=np.int64))
    n_trees, n_nodes = len(sizes), int(starts[-1])
    _require(n_trees and sizes.min() > 0 and n_nodes < 2**31, "a tree's size")
    _require(n_trees == 1 or packed.keys().isdisjoint(EXTRAS), "the number of trees")

    right, tests = read("right", np.int32, n_nodes), read("tests", np.uint32, n_nodes)
    ends, leaf_starts = check_shapes(starts, right, tests)
    n_splits = n_nodes - (n_leaves := int(leaf_starts[-1]))
    payloads = _read_sides(packed, "payloads", np.uint64, n_splits, n_leaves)
    impurities = _read_sides(packed, "impurity", np.float64, n_splits, n_leaves)
    kinds = split_kinds(schema, _read_flag(packed, "is_multiway"))
    levels = read("branch_levels", np.int32, n_nodes * (MULTIWAY in kinds))
    n_oblique = check_splits(right, tests, payloads, ends, kinds, schema.n_levels, levels)
    extras = _read_extras(packed, n_splits, n_oblique) | {"branch_levels": levels}

    weights = read("leaf_weights", np.float64, n_leaves)
    heaviest = np.maximum.reduceat(weights, leaf_starts[:-1])
    _require(weights.min() >= 0 and heaviest.min() > 0, "a leaf's weight")
    list_starts = check_classes(leaf_starts, payloads[n_splits:], n_classes)
    n_listed = int(list_starts[-1])
    _require(n_listed == np.size(packed["leaf_classes"]), "a leaf's range of classes")
    classes = read("leaf_classes", np.int32, n_listed)
    _require(((classes >= 0) & (classes < n_classes)).all(), "a leaf's class")
    rank_starts = np.arange(n_trees + 1) * level_starts(schema, kinds)[-1]

    words, impurity = join_nodes(right, tests, payloads, impurities, n_splits)
    shared = {"schema": schema, "class_count": n_classes}
    shared |= {name: value for name, value in extras.items() if name in packed}
    states = [shared.copy() for _ in range(n_trees)]
    for name, array, edges in (
        ("words", words, starts),
        ("impurity", impurity, starts),
        ("leaf_weights", weights, leaf_starts),
        ("leaf_counts", read("leaf_counts", np.int32, n_leaves), leaf_starts),
        ("leaf_classes", classes, list_starts),
        ("leaf_shares", read("leaf_shares", np.float64, n_listed), list_starts),
        ("level_ranks", read("level_ranks", np.int32, rank_starts[-1]), rank_starts),
    ):
        for state, (start, stop) in zip(states, pairwise(edges.tolist()), strict=True):
            state[name] = array[start:stop]
    return states


def _read_extras(packed: Packed, n_splits: int, n_oblique: int) -> dict[str, Any]:
    is_counted = np.size(packed.get("split_counts", ())) > 0
    has_medians = np.size(packed.get("split_values", ())) > 0
    n_terms = np.atleast_1d(packed.get("term_columns", ())).shape[-1]
    columns = _read(packed, "term_columns", np.int32, n_oblique, n_terms)
    if n_oblique:
        n_columns = packed["schema"].n_columns
        _require(n_terms and 0 <= columns.min() <= columns.max() < n_columns, "a term's column")
    return {
        "is_multiway": _read_flag(packed, "is_multiway"),
        "is_fractional": _read_flag(packed, "is_fractional"),
        "split_counts": _read(packed, "split_counts", np.int32, n_splits * is_counted),
        "split_values": _read(packed, "split_values", np.float64, n_splits * has_medians),
        "term_columns": columns,
        "terms": _read(packed, "terms", np.float64, n_oblique, n_terms, 3),
    }


def _read_flag(packed: Packed, name: str) -> bool:
    _require(type(flag := packed.get(name, False)) is bool, name)
    return bool(flag)


def _read(packed: Packed, name: str, dtype: Any, *shape: int) -> Array:
    return np.ascontiguousarray(_checked(packed, name, dtype, *shape), dtype)


def _read_sides(packed: Packed, name: str, dtype: Any, n_splits: int, n_leaves: int) -> Array:
    """Return the splits' values, followed by the leaves'."""
    splits = _checked(packed, f"split_{name}", dtype, n_splits)
    return np.concatenate([splits, _checked(packed, f"leaf_{name}", dtype, n_leaves)], dtype=dtype)


def _checked(packed: Packed, name: str, dtype: Any, *shape: int) -> Array:
    """Return an array that widens to `dtype`. One with no values may be left out."""
    if 0 in shape and name not in packed:
        return np.empty(shape, dtype)
    array: Any = packed.get(name)
    is_sound = type(array) in (np.ndarray, np.memmap) and array.shape == shape
    _require(is_sound and np.can_cast(array.dtype, dtype), f"the type or shape of {name}")
    return np.asarray(array)


def _narrowed(values: Array) -> Array:
    """Return small whole numbers as 8 or 16 bits, and any others as they are."""
    if not 0 <= values.min(initial=0) <= (most := values.max(initial=0)) < 2**16:
        return values
    narrow = values.astype(np.min_scalar_type(int(most)))
    return narrow if values.dtype.kind != "f" or (narrow == values).all() else values


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"The tree is damaged: {what} is wrong.")
