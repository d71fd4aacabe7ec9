"""Add up what members say about classes, and name the winners. Each is one pass over its input.

NumPy's reductions along a row cost more than most members do when the row has a few classes.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int8_t

import numpy as np

cdef enum:
    BLOCK_ROWS = 512  # few enough that the totals of some dozens of classes stay in the cache


def add_stakes(
    const double[:, ::1] margins,
    const Py_ssize_t[::1] members,
    const Py_ssize_t[::1] classes,
    const int8_t[::1] sides,
    double[:, ::1] wins,
    double[:, ::1] confidence,
):
    """Add to each class's `wins` the votes for its side, and to `confidence` the margins for it.

    Stake i says that `members[i]` has `classes[i]` on its positive side (+1) or its negative one
    (-1). A positive margin is a vote for the first, and any other for the second. Arrays have a
    line a member or class, and a column a row.
    """
    cdef Py_ssize_t n_rows = margins.shape[1], start = 0, stake
    with nogil:
        while start < n_rows:
            for stake in range(members.shape[0]):
                _add(
                    &margins[members[stake], start],
                    min(<Py_ssize_t>BLOCK_ROWS, n_rows - start),
                    sides[stake],
                    &wins[classes[stake], start],
                    &confidence[classes[stake], start],
                )
            start += BLOCK_ROWS


cdef inline void _add(
    const double* margins, Py_ssize_t count, double side, double* wins, double* confidence
) noexcept nogil:
    cdef double if_positive = side > 0, otherwise = side < 0, margin
    cdef Py_ssize_t row
    for row in range(count):
        margin = margins[row]
        wins[row] += if_positive if margin > 0 else otherwise
        confidence[row] += side * margin


def add_votes(const Py_ssize_t[::1] votes, double weight, double[:, ::1] totals):
    """Add `weight` to the total of the class that each row votes for, with a line a class."""
    cdef Py_ssize_t row
    if votes.shape[0] != totals.shape[1]:
        raise ValueError(f"A member gives {votes.shape[0]} labels for {totals.shape[1]} rows.")
    with nogil:
        for row in range(votes.shape[0]):
            totals[votes[row], row] += weight


def first_best(const double[:, :] scores, const double[::1] divisors=None):
    """Return the first column with the greatest score in each row, after dividing the columns."""
    cdef Py_ssize_t n_rows = scores.shape[0], start = 0, size, column, row
    cdef double[BLOCK_ROWS] tops
    cdef double score, divisor
    cdef bint divides = _divides(divisors, scores.shape[1])
    result = np.zeros(n_rows, np.intp)
    cdef Py_ssize_t[::1] best = result
    with nogil:
        while start < n_rows:
            size = min(<Py_ssize_t>BLOCK_ROWS, n_rows - start)
            for row in range(size):
                tops[row] = -INFINITY
            for column in range(scores.shape[1]):
                divisor = divisors[column] if divides else 1
                for row in range(size):
                    score = scores[start + row, column]
                    score = score / divisor if divides else score
                    best[start + row] = max(best[start + row], column * (score > tops[row]))
                    tops[row] = max(tops[row], score)
            start += BLOCK_ROWS
    return result


def as_shares(const double[:, :] chances, const double[::1] divisors=None):
    """Divide the columns, and scale each row to sum to 1. A row of zeros becomes even."""
    cdef Py_ssize_t n_classes = chances.shape[1], column, row
    cdef double total, chance
    cdef bint divides = _divides(divisors, n_classes)
    result = np.empty((chances.shape[0], n_classes))
    cdef double[:, ::1] shares = result
    with nogil:
        for row in range(chances.shape[0]):
            total = 0
            for column in range(n_classes):
                chance = chances[row, column]
                chance = chance / divisors[column] if divides else chance
                shares[row, column] = chance
                total += chance
            for column in range(n_classes):
                shares[row, column] = shares[row, column] / total if total else 1.0 / n_classes
    return result


cdef bint _divides(const double[::1] divisors, Py_ssize_t n_classes) except -1:
    if divisors is not None and divisors.shape[0] != n_classes:
        raise ValueError(f"A member gives {n_classes} columns for {divisors.shape[0]} classes.")
    return divisors is not None
