"""The choice between a KD-tree and brute force.

What a tree costs depends on how many directions the rows really vary in, which no rule on the shape
can know. So a small tree is tried. Its work is counted, not timed, so that the choice repeats.
"""

from fastml._core.values import Array
from fastml._kernels.kd_tree import PANEL_ROWS
from fastml.metrics._space import Space
from fastml.neighbors._brute import SCREENED_SHARE, can_screen
from fastml.neighbors._tree import TreeFinder

# With fewer rows the trial costs more than it could save, and with so few columns the tree wins.
FEW_POINTS = 1024
FEW_COLUMNS = 3
# The trial takes every so many rows: at least this, and more to keep it within TRIAL_CELLS.
MIN_STEP = 8
TRIAL_CELLS = 2**17
TRIAL_QUERIES = 24


def tree_pays(points: Array, space: Space, k: int) -> bool:
    n_points, n_columns = points.shape
    if n_columns <= FEW_COLUMNS or n_points < FEW_POINTS:
        return bool(n_columns <= FEW_COLUMNS)
    step = min(max(MIN_STEP, points.size // TRIAL_CELLS), n_points * MIN_STEP // FEW_POINTS)
    trial = TreeFinder(points[::step], space.kernel_metric(), PANEL_ROWS, n_jobs=1)
    queries = points[1 :: n_points // TRIAL_QUERIES // step * step]  # None is in the trial tree.
    # A thinner sample has coarser leaves, so the full tree reads less than in proportion.
    n_reads = trial.panels_read(queries, -(-k // step)) * MIN_STEP * (step / MIN_STEP) ** 0.7
    # Nanoseconds a query, fitted to real and normal tables on AVX2. Only their order matters.
    tree = 1200 + 130 * k + 0.14 * n_reads * PANEL_ROWS * (n_columns + 2)
    if can_screen(points, space) and k * SCREENED_SHARE <= n_points:
        return bool(tree < 1700 + 220 * k + 0.0115 * n_points * (n_columns + 10))
    return bool(tree < 500 + 130 * k + 0.11 * n_points * (n_columns + 2))
