"""Ridge's leave-one-out errors at many penalties, from one decomposition.

Left out, a row's error is its residual over one minus its leverage. In the coordinates of the
singular vectors, a change of penalty only rescales each coordinate. Where those cost more than a
factor for each penalty would, the factors are used.
"""

from collections.abc import Callable

import numpy as np

from fastml._core.blocks import BLOCK_CELLS, PRODUCTS_AN_ENTRY, map_blocks
from fastml._core.design import Design
from fastml._core.memory import require_memory
from fastml._core.moments import Moments
from fastml._core.triangles import condition, lapack, lengths, routines
from fastml._core.values import Floats
from fastml.linear_model._base import count_present, fits_in_a_square, solve_penalised
from fastml.linear_model._factor import WELL_CONDITIONED, Factor, factorize
from fastml.linear_model._inference import Basis
from fastml.linear_model._solvers import Problem, Wide, measure, solve_factor

# Beyond this ratio of the columns' lengths, only Jacobi's slower SVD is accurate for the shortest.
_LIKE_UNITS = 1e4
# Up to this many columns any SVD is quick. Beyond, one costs as much as factorising some dense rows
# for each column.
_QUICK_SVD_COLUMNS, _ROWS_A_COLUMN = 256, 20
# Beyond this many columns, a well-conditioned factor is decomposed through its products, which is
# quicker, and so pays at fewer rows.
_FEW_COLUMNS, _ROWS_A_SOUND_COLUMN = 64, 8


class LeftOut:
    """The errors of `problem` at each of `alphas`. A given `factor` holds the least of them."""

    def __init__(
        self, problem: Problem, alphas: Floats, is_wide: bool, factor: Factor | None = None
    ) -> None:
        self.problem, self.alphas = problem, alphas
        design, n_present = problem.design, count_present(problem)
        if n_present < 2:
            raise ValueError("Leave-one-out needs 2 or more rows, but there is 1 sample.")
        if not fits_in_a_square(design, side := min(n_present, design.n_columns)):
            raise MemoryError(
                f"Leave-one-out on {n_present:,} rows and {design.n_columns:,} columns would "
                f"decompose a matrix of {side**2 / 2**27:,.1f} GiB. Pass cv=5 to use folds."
            )
        self.statistics: Factor | Moments
        if is_wide:
            self.statistics = measure(problem)
            self.wide = Wide(problem, self.statistics)
            errors = np.zeros((design.n_rows, len(alphas), problem.targets.shape[1]))
            errors[self.wide.rows] = self.wide.left_out(alphas)
            self._errors_of: Callable[[slice], Floats] = errors.__getitem__
        else:
            factor = factor or factorize(problem.with_targets(), problem.weights, alphas.min())
            p, n_visits = design.n_columns, len(alphas) * design.n_rows
            apart = p > _QUICK_SVD_COLUMNS and (
                (design.is_sparse and _is_quicker_as_stored(design, len(alphas)))
                or n_visits < p * _rows_a_column(factor.root(problem.centred)[:p, :p])
            )
            self.statistics = factor
            self._errors_of = self._one_by_one(factor) if apart else self._from_factor(factor)

    def errors(self) -> Floats:
        """Return the errors as rows x alphas x targets. Rows of weight 0 have none."""
        require_memory(24 * self.problem.targets.size * len(self.alphas), "The left-out errors")
        return np.concatenate(self._map(self._errors_of))

    def mean_squares(self) -> Floats:
        """Return the weighted mean squared error, as alphas x targets."""
        weights = self.problem.weights

        def add_up(rows: slice) -> Floats:
            errors = self._errors_of(rows)
            weighted = errors if weights is None else errors * weights[rows, None, None]
            return np.asarray(np.einsum("iat,iat->at", weighted, errors))

        return np.asarray(sum(self._map(add_up)) / self.statistics.weight)

    def fit(self, alphas: Floats) -> tuple[Floats, Factor | Moments]:
        """Return the coefficients for one alpha a target, and the statistics of the rows."""
        factor, problem = self.statistics, self.problem
        if not isinstance(factor, Factor):
            return self.wide.solve(alphas).coef, factor
        further = alphas - self.alphas.min()
        return solve_penalised(factor, problem.design.n_columns, further, problem.centred)[
            0
        ], factor

    def _map(self, task: Callable[[slice], Floats]) -> list[Floats]:
        design = self.problem.design
        width = design.n_columns + len(self.alphas) * self.problem.targets.shape[1]
        cells = max(BLOCK_CELLS // 8, 256 * width)
        with lapack():
            n_cells = design.n_rows * width
            return map_blocks(task, design.n_rows, n_cells, "Leaving out", design.n_jobs, cells)

    def _one_by_one(self, least: Factor) -> Callable[[slice], Floats]:
        design, targets, weights, centred = problem = self.problem
        p, errors = design.n_columns, np.empty((design.n_rows, len(self.alphas), targets.shape[1]))
        for index, alpha in enumerate(self.alphas):
            is_least = alpha == self.alphas.min()
            factor = least if is_least else factorize(problem.with_targets(), weights, alpha)
            coef = solve_factor(factor, p, centred).coef
            origin, offset = factor.origin * centred, factor.offset * centred
            fitted = design.product(coef, offset[p:] - offset[:p] @ coef, origin[:p])
            leverage = Basis(factor, p, centred).leverage(design)
            leverage *= 1 if weights is None else weights
            errors[:, index] = (targets - origin[p:] - fitted) / (1 - leverage)[:, None]
        if weights is not None:
            errors[weights == 0] = 0
        return errors.__getitem__

    def _from_factor(self, factor: Factor) -> Callable[[slice], Floats]:
        design, targets, weights, centred = self.problem
        # `errors_of` must not hold `self`: the cycle would keep the table alive.
        p, root, alphas = design.n_columns, factor.root(centred), self.alphas
        origin, offset = factor.origin * centred, factor.offset * centred
        with lapack():
            left, values, right = _decompose(root[:p, :p])
            inverses = 1 / (values[:, None] ** 2 + (alphas - alphas.min()))
            effects = values[:, None] * (left.T @ root[:p, p:])
            coef = (inverses[:, :, None] * effects[:, None]).reshape(
                p, inverses.shape[1] * targets.shape[1]
            )
            shift = offset[:p] @ right

        def errors_of(rows: slice) -> Floats:
            block = design.rows(rows, origin[:p]) @ right
            block -= shift
            errors = (block @ coef).reshape(len(block), len(alphas), -1)
            np.subtract((targets[rows] - origin[p:] - offset[p:])[:, None], errors, out=errors)
            leverage = np.square(block, out=block) @ inverses + centred / factor.weight
            if weights is not None:
                leverage *= weights[rows, None]
                errors[weights[rows] == 0] = 0
            return np.asarray(np.divide(errors, (1 - leverage)[:, :, None], out=errors))

        return errors_of


def _is_quicker_as_stored(design: Design, n_alphas: int) -> bool:
    """Whether each penalty's leverage, entry by entry, beats one product of the rows in full."""
    return PRODUCTS_AN_ENTRY * n_alphas * design.table.n_cells < design.n_rows * design.n_columns


def _may_square(root: Floats) -> bool:
    """Whether the products keep their digits, in the columns' own units."""
    if len(root) <= _FEW_COLUMNS:
        return False
    return condition(root) * float(lengths(root).max()) <= WELL_CONDITIONED


def _rows_a_column(root: Floats) -> int:
    return _ROWS_A_SOUND_COLUMN if _may_square(root) else _ROWS_A_COLUMN


def _decompose(root: Floats) -> tuple[Floats, Floats, Floats]:
    """Return U, the singular values and V."""
    if _may_square(root):
        squares, right = np.linalg.eigh(root.T @ root)
        return root @ right / np.sqrt(squares), np.sqrt(squares), right
    sizes = lengths(root)
    if sizes.max(initial=0) <= _LIKE_UNITS * sizes.min(initial=np.inf):
        left, values, right = np.linalg.svd(root)
        return left, values, right.T
    values, left, right, scaling, _, _ = routines().dgejsv(root, joba=0)
    return left, values * (scaling[0] / scaling[1]), right
