"""Reading what the classification metrics are given."""

from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import map_blocks
from fastml._core.errors import UndefinedMetricWarning, warn
from fastml._core.interop import count_rows
from fastml._core.targets import encode_column, positions
from fastml._core.values import Array, Coded, Floats, Plain, Values, factorize, object_array, quote
from fastml._core.vectors import read_finite_numbers, read_vector
from fastml._core.weights import Weights, read_weights
from fastml._kernels.tally import add_pairs

# These labels are counted as they are, with no encoding pass. More would slow the small calls.
_DIRECT_LABELS = np.arange(-1, 31)
# With more labels, a table of all pairs leaves the cache and is no quicker than the rows.
_MOST_TABULATED_LABELS = 256
_CODE_TYPES = frozenset(map(np.dtype, ["i1", "i4", "i8"]))


class _Labels(NamedTuple):
    """Row i has the label `values[codes[i] - first]`."""

    values: Array
    codes: Array
    first: int = 0


class Pairs(NamedTuple):
    """True and predicted positions in `classes`, with the weight that each such pair has."""

    classes: Array
    truth: Array
    predicted: Array
    weights: Floats
    are_counts: bool

    def totals(self) -> Floats:
        """Return three rows: each class's weight in both roles, as the truth, and as predicted."""
        hits = self.weights * (self.truth == self.predicted)
        parts = (self.truth, hits), (self.truth, self.weights), (self.predicted, self.weights)
        return np.array([np.bincount(codes, w, len(self.classes)) for codes, w in parts])


class Truth(NamedTuple):
    """True labels as positions in `classes`. Rows of weight 0 are gone; `rows` are the others."""

    classes: Array
    codes: Array
    weights: Weights | None
    n_rows: int
    rows: Array | slice

    def read_scores(self, scores: Any, name: str) -> Floats:
        """Return one finite score a row, or a matrix of them if there are several columns."""
        if (matrix := as_matrix(scores)) is None:
            return read_finite_numbers(scores, self.n_rows, name)[self.rows]
        if (
            len(matrix) != self.n_rows
            or matrix.dtype != np.float64
            or not np.isfinite(matrix).all()
        ):
            columns = [read_finite_numbers(column, self.n_rows, name) for column in matrix.T]
            matrix = np.array(columns).T
        return matrix[self.rows]

    def is_positive(self, pos_label: Any) -> Array:
        """Mark the rows of the positive class."""
        return np.asarray(self.codes == find_positive(self.classes, pos_label))

    def with_classes(self, labels: Any, n_columns: int, name: str) -> "Truth":
        """Number the classes as the columns of `name` are: by sorted `labels`, if given."""
        classes = self.classes if labels is None else np.sort(read_labels(labels))
        if len(classes) != n_columns:
            source = "y_true" if labels is None else "labels"
            raise ValueError(
                f"{name} covers {n_columns} classes, but {source} has {len(classes)}: "
                f"{quote(classes, 20)}. Give labels, one for each class covered."
            )
        places = positions(self.classes, classes)
        if places.min() < 0:
            raise ValueError(
                f"y_true has {quote(self.classes[places < 0])}, but {name} covers only the labels "
                f"{quote(classes, 20)}."
            )
        if len(classes) == len(self.classes):
            return self
        return self._replace(classes=classes, codes=places.take(self.codes))


def count_scored(y_true: Any) -> int:
    """Return the number of rows, which must not be 0."""
    if not (n_rows := count_rows(y_true)):
        raise ValueError("y_true is empty, and a metric needs at least one row.")
    return n_rows


def as_matrix(values: Any) -> Array | None:
    """Return the values as a 2-D array if they have several columns."""
    is_list = isinstance(values, list | tuple)
    shape: Any = np.shape(values[:1]) if is_list else getattr(values, "shape", ())
    return np.asarray(values) if len(shape) == 2 and shape[1] > 1 else None


def read_truth(y_true: Any, sample_weight: Any) -> Truth:
    """Read the true labels and their weights."""
    n_rows = count_scored(y_true)
    column = read_vector(y_true, n_rows, "y_true")
    classes, codes = _as_two_integers(column) or encode_column(column, "y_true")
    weights = read_weights(sample_weight, n_rows)
    if weights is None or weights.all():
        return Truth(classes, codes, weights, n_rows, slice(None))
    rows = np.flatnonzero(weights)
    classes, codes = _in_use(classes, codes[rows])
    return Truth(classes, codes, weights[rows], n_rows, rows)


def read_pairs(y_true: Any, y_pred: Any, sample_weight: Any) -> Pairs:
    """Tally true against predicted labels. A label that only rows of weight 0 have is no class."""
    n_rows = count_scored(y_true)
    columns = read_vector(y_true, n_rows, "y_true"), read_vector(y_pred, n_rows, "y_pred")
    weights = read_weights(sample_weight, n_rows)
    # The predictions of a model of declared categories are categories too, whatever their type.
    declared = any(isinstance(column, Coded) and column.declared for column in columns)
    truth = _as_own_codes(columns[0]) or _as_codes(columns[0], declared, "y_true")
    predicted = _as_own_codes(columns[1]) or _as_codes(columns[1], declared, "y_pred")
    if (cells := _tabulate(truth, predicted, weights)) is None:
        truth = _as_codes(columns[0], declared, "y_true")
        predicted = _as_codes(columns[1], declared, "y_pred")
        cells = _tabulate(truth, predicted, weights) or _untabulated(truth, predicted, weights)
    true_classes, true_codes = _in_use(truth.values, cells[0])
    other_classes, other_codes = _in_use(predicted.values, cells[1])
    if isinstance(true_classes[0], str) != isinstance(other_classes[0], str):
        raise ValueError(
            f"y_true has labels such as {quote(true_classes, 3)}, but y_pred has labels such as "
            f"{quote(other_classes, 3)}. Text never equals a number: give them one type."
        )
    classes = true_classes
    if true_classes.tolist() != other_classes.tolist():
        classes = np.union1d(true_classes, other_classes)
        true_codes = positions(true_classes, classes).take(true_codes)
        other_codes = positions(other_classes, classes).take(other_codes)
    return Pairs(classes, true_codes, other_codes, cells[2], weights is None)


def read_labels(labels: Any) -> Array:
    """Return the labels that a caller lists, in the caller's order."""
    listed = object_array(np.asarray(labels, dtype=object).ravel().tolist())
    if not len(listed) or len(set(listed)) < len(listed):
        raise ValueError(f"labels must list at least one label, each once; got [{quote(listed)}].")
    return listed


def find_positive(classes: Array, pos_label: Any) -> int:
    """Return the positive class's position, or -1 if the rows have only the other class."""
    labels = classes.tolist()
    if pos_label is None and (set(labels) <= {0, 1} or set(labels) <= {-1, 1}):
        pos_label = 1
    if pos_label in labels:
        return int(labels.index(pos_label))
    numeric = [isinstance(label, Number | np.bool_) for label in (pos_label, labels[0])]
    if len(labels) == 1 and pos_label is not None and numeric[0] == numeric[1]:
        return -1
    raise ValueError(
        f"Say which class is positive: pos_label={pos_label!r} is not a valid label. The labels "
        f"are {quote(labels, 20)}; pass, for example, pos_label={labels[-1]!r} (in a search, "
        "through make_scorer)."
    )


def warn_undefined(message: str) -> None:
    """Warn that a metric has no value on these rows."""
    warn(message, UndefinedMetricWarning)


def _integers(column: Values) -> Array | None:
    plain = isinstance(column, Plain) and column.gaps is None
    return column.values if plain and column.values.dtype.kind in "biu" else None


def _as_two_integers(column: Values) -> tuple[Array, Array] | None:
    """Encode labels such as 0 and 1 without hashing them."""
    if (values := _integers(column)) is None:
        return None
    low, high = values.min(), values.max()
    if int(high) - int(low) != 1:
        return None
    return np.array([low, high]), (values == high).view(np.int8)


def _as_own_codes(column: Values) -> _Labels | None:
    """Let integers be their own codes, in the hope that they are small."""
    if (values := _integers(column)) is None:
        return None
    codes = values.view(np.int8) if values.dtype.kind == "b" else values
    if codes.dtype not in _CODE_TYPES:
        return None
    labels = _DIRECT_LABELS.astype(values.dtype)
    return _Labels(labels, np.require(codes, requirements=["C", "A"]), _DIRECT_LABELS[0])


def _as_codes(column: Values, declared: bool, name: str) -> _Labels:
    if declared:
        column = factorize(column)._replace(declared=True)
    return _Labels(*encode_column(column, name))


def _in_use(labels: Array, codes: Array) -> tuple[Array, Array]:
    """Return the labels that the codes use, and the codes as positions among those."""
    used = np.zeros(len(labels), bool)
    used[codes] = True
    return labels[used], (used.cumsum() - 1).take(codes)


def _tabulate(
    truth: _Labels, predicted: _Labels, weights: Weights | None
) -> tuple[Array, ...] | None:
    """Return the codes and weight of each pair that occurs, or None if there are too many."""
    shape = len(truth.values), len(predicted.values)
    firsts, n_rows = (truth.first, predicted.first), len(truth.codes)
    if max(shape) > _MOST_TABULATED_LABELS:
        return None

    def tabulate(rows: slice) -> Any:
        table = np.zeros(shape)
        block_weights = None if weights is None else weights[rows]
        fits = add_pairs(truth.codes[rows], predicted.codes[rows], block_weights, table, *firsts)
        return table if fits else None

    tables = map_blocks(tabulate, n_rows, n_rows, "Counting")
    if any(table is None for table in tables):
        return None
    table = sum(tables[1:], tables[0])
    down, across = table.nonzero()
    return down, across, table[down, across]


def _untabulated(truth: _Labels, predicted: _Labels, weights: Weights | None) -> tuple[Array, ...]:
    if weights is None:
        return truth.codes, predicted.codes, np.ones(len(truth.codes))
    rows = np.flatnonzero(weights)
    return truth.codes[rows], predicted.codes[rows], weights[rows]
