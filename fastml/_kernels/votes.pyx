"""Add up what two-class members say about many classes.

A stake (member, class, side) says that the member was taught the class as its positive side (+1)
or its negative one (-1). A positive margin is a vote for the positive side, and any other for the
negative one. Arrays have a line a member or class, and a column a row. O(stakes * rows).
"""

from libc.stdint cimport int8_t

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
    """Add to each class's `wins` the votes for its side, and to `confidence` the margins for it."""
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
