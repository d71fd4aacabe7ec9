"""The decision values of fitted machines, which share their support vectors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._core.output import is_sparse
from fastml._core.threads import Job
from fastml._core.values import Array, Floats
from fastml._kernels.expansion import PADDING, Expansion
from fastml.svm._kernel import Kernel, called_on

# Rows go in blocks of about this many seconds, within these sizes.
_BLOCK_SECONDS = 2e-3
_FEWEST_ROWS = 96
_MOST_SUMS = 2**17


class Machines:
    """Support vectors in groups of `sizes`. Each row of `coefficients` gives a sum for each group.

    `vectors` is a matrix or, for a precomputed kernel, the positions of the training rows.
    """

    def __init__(self, kernel: Kernel, vectors: Any, sizes: Array, coefficients: Floats) -> None:
        self._kernel = kernel
        self._shape = len(sizes), len(coefficients)
        if kernel.name == "linear" and math.prod(self._shape) < sizes.sum():
            # Each sum is a product with one vector.
            vectors = normals(kernel, vectors, sizes, coefficients)
            kernel = kernel._replace(centre=np.zeros_like(kernel.centre))
            coefficients = np.tile(np.eye(len(coefficients)), len(sizes))
            sizes = np.full(len(sizes), len(coefficients))
        ids = np.arange(sizes.sum())
        if kernel.name == "precomputed":
            ids, vectors = vectors, np.empty((0, 0))
        self._vectors = vectors
        self._expansion = Expansion(kernel, vectors, ids, sizes.astype(np.intp), coefficients)
        self._seconds = (len(ids) + PADDING * len(sizes)) * kernel.seconds

    def map_sums(
        self, matrix: Any, finish: Callable[[Floats], Array], function: Any, n_jobs: int | None
    ) -> Array:
        """Join `finish(sums)` over blocks of rows. The axes of `sums` are row, group and sum."""
        n_rows, in_caller = matrix.shape[0], self._kernel.name == "callable"
        table = called_on(function, matrix, self._vectors) if in_caller else matrix
        step = min(int(_BLOCK_SECONDS / self._seconds), _MOST_SUMS // math.prod(self._shape))
        step = max(step // _FEWEST_ROWS, 1) * _FEWEST_ROWS
        cost = n_rows * self._seconds
        with Job(n_jobs, cost=cost, label="Predicting", total=n_rows, in_caller=in_caller) as job:

            def run(first: int) -> Array:
                sums = np.zeros((min(step, n_rows - first), *self._shape))
                self._expansion.add_sums(self._kernel, table, first, sums, job.stop)
                if not np.isfinite(sums).all():
                    row = first + np.argwhere(~np.isfinite(sums))[0, 0]
                    raise ValueError(
                        f"The {self._kernel.name!r} kernel overflows in row {row}, whose values "
                        "are far larger than those of the training rows."
                    )
                job.advance(len(sums))
                return finish(sums)

            return np.concatenate(job.map(run, range(0, n_rows, step)))


def normals(kernel: Kernel, vectors: Any, sizes: Array, coefficients: Floats) -> Any:
    """Return each group's sums of coefficients times centred vectors, one to a row."""
    from scipy import sparse

    n_sums, n_vectors = coefficients.shape
    sums = np.arange(len(sizes)).repeat(sizes) * n_sums + np.arange(n_sums)[:, None]
    places = sums.ravel(), np.tile(np.arange(n_vectors), n_sums)
    spread = sparse.csr_array((coefficients.ravel(), places), (len(sizes) * n_sums, n_vectors))
    if not is_sparse(vectors):
        return spread @ (vectors - kernel.centre)
    centres = sparse.csr_array(kernel.centre[None])[np.zeros(n_vectors, np.intp)]
    return (spread @ (vectors - centres)).sorted_indices()
