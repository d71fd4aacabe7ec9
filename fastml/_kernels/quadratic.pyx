"""Coordinate descent on a convex quadratic plus a weighted L1 norm.

A sweep costs one row of the Hessian for each coordinate that moves.
"""


def descend_coordinates(
    const double[:, ::1] hessian, const double[::1] lasso, double[::1] point, double[::1] slope,
    int n_sweeps,
):
    """Move `point`, and keep `slope` the quadratic's gradient there."""
    cdef Py_ssize_t size = point.shape[0], j, k
    cdef double pull, target, move
    with nogil:
        for _ in range(n_sweeps):
            for j in range(size):
                pull = point[j] * hessian[j, j] - slope[j]
                target = (pull - min(max(pull, -lasso[j]), lasso[j])) / hessian[j, j]
                move, point[j] = target - point[j], target
                if move != 0:
                    for k in range(size):
                        slope[k] += move * hessian[j, k]
