"""A kernel as the compiled code takes it: a formula, and where to place the rows for it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.output import is_sparse
from fastml._core.schema import read_table
from fastml._core.spread import Spread, column_spread
from fastml._core.values import Floats
from fastml._kernels.expansion import FORMULAS, longest_squared

RowIds = NDArray[np.int32]

# A stored value of a sparse row costs about as much as this many cells of a dense one.
_SPARSE_COST = 4
# Apart from its cells, a kernel value costs about as much as this many.
_FINISHING_CELLS = 24
_COSTLY_CELLS = 128
_SECONDS_A_CELL = 4e-11
# Beyond this |z|^2, the product form of a distance would lose over two digits.
_FAR = 256
# float32 steers while its rounding of a term C K stays far below the targets.
_NARROW_TERM = 1e5
_NARROW_RANGE = (1e-20, 1e6)


class Kernel(NamedTuple):
    """The formula's name, and its settings. A row x is placed at z = (x - centre) * scale."""

    name: str
    centre: Floats
    scale: float = 1.0
    offset: float = 0.0
    degree: int = 1
    is_sparse: bool = False
    is_far: bool = False
    n_cells: float = 0.0  # what a row costs, in dense cells
    largest: float = math.inf  # bounds the values, and the numbers on the way to them

    @property
    def formula(self) -> int:
        return FORMULAS.index(self.name)

    @property
    def seconds(self) -> float:
        """About how long one value takes."""
        return (self.n_cells + _FINISHING_CELLS) * _SECONDS_A_CELL

    @property
    def is_costly(self) -> bool:
        """Whether a value is worth storing even if it may not be needed again."""
        adds_up = self.name == "linear" and not self.is_sparse
        return self.name == "callable" or (self.n_cells >= _COSTLY_CELLS and not adds_up)

    @property
    def narrow_below(self) -> float:
        """The highest C, in units of the largest target, at which float32 may steer the solver."""
        if not _NARROW_RANGE[0] < self.largest < _NARROW_RANGE[1]:
            return 0
        return _NARROW_TERM / (1 if self.name in ("rbf", "sigmoid") else self.largest)

    def is_intact(self, n_columns: int) -> bool:
        """Say whether loaded state is safe for a table of this width."""
        return (
            self.name in FORMULAS
            and self.centre.shape == (n_columns,)
            and self.centre.dtype == np.float64
            and self.degree >= 0
        )


def in_layout(matrix: Any, rows: RowIds) -> Any:
    """Return the matrix as CSR if its training `rows` are mostly zeros, and otherwise dense.

    The values decide, so the model does not depend on what held them.
    """
    n_rows, n_columns = matrix.shape
    present = matrix if len(rows) == n_rows else matrix[rows]
    n_stored = np.count_nonzero((present.data if is_sparse(matrix) else present) != 0)
    if _SPARSE_COST * n_stored / len(rows) + _FINISHING_CELLS >= n_columns:
        return matrix.toarray() if is_sparse(matrix) else matrix
    if is_sparse(matrix):
        return matrix
    from scipy import sparse

    places = np.flatnonzero(matrix != 0)
    starts = places.searchsorted(np.arange(n_rows + 1) * n_columns)
    at_rows, columns = np.divmod(places, n_columns)
    values = matrix[at_rows, columns].astype(np.float64, copy=False)
    return sparse.csr_array((values, columns, starts), matrix.shape)


def learn_kernel(
    name: str,
    gamma: float | str,
    coef0: float,
    degree: int,
    matrix: Any,
    weights: Floats | None,
    rows: RowIds,
    n_jobs: int | None,
) -> Kernel:
    """Fit a named formula to the training `rows` of a matrix from `in_layout`."""
    n_columns, sparse = matrix.shape[1], is_sparse(matrix)
    spread = column_spread(read_table(matrix), weights, n_jobs)
    n_cells = _SPARSE_COST * np.diff(matrix.indptr)[rows].mean() if sparse else n_columns
    centre, scale = np.zeros(n_columns), _root_of_gamma(gamma, spread)
    if name in ("linear", "rbf"):  # A shift changes neither model, and centring saves digits.
        has_zeros = (spread.low <= 0) & (spread.high >= 0)
        centre = np.where(has_zeros & sparse, 0, spread.mean)
        scale = 1.0 if name == "linear" else math.sqrt(2 / math.log(2)) * scale
    kernel = Kernel(name, centre, scale, coef0, degree, sparse, False, float(n_cells))
    largest = longest_squared(kernel, matrix, rows)
    if name == "poly":
        with np.errstate(over="ignore"):
            largest = float(np.float64(largest + abs(coef0)) ** max(degree, 1))
    if not (math.isfinite(largest) and math.isfinite(scale)):
        raise ValueError(
            f"The {name!r} kernel overflows on these rows. Scale the columns, as with "
            "standardize=True, or lower gamma or degree."
        )
    return kernel._replace(is_far=name == "rbf" and largest > _FAR, largest=largest)


def called_on(function: Callable[..., Any], left: Any, right: Any) -> Callable[..., Floats]:
    """Turn the user's kernel into a function of rows of `left` and rows of `right`."""

    def evaluate(left_rows: Any, right_rows: Any) -> Floats:
        values = function(left[left_rows].astype(np.float64), right[right_rows].astype(np.float64))
        values = np.asarray(values.toarray() if is_sparse(values) else values, np.float64)
        if values.shape != (shape := (len(left_rows), len(right_rows))):
            raise ValueError(
                f"The kernel function must return one value for each pair of rows, here of shape "
                f"{shape}; got shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned infinity or NaN.")
        return values

    return evaluate


def _root_of_gamma(gamma: float | str, spread: Spread) -> float:
    """Work from deviations, which stay finite where variances and gamma itself would not."""
    if gamma == "auto":
        return 1 / math.sqrt(len(spread.mean))
    if gamma != "scale":
        return math.sqrt(float(gamma))
    widest = float(spread.deviation.max())
    return 1 / math.sqrt(np.square(spread.deviation / widest).sum()) / widest if widest else 1.0
