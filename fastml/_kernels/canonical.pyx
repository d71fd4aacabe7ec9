"""Check in one pass that a CSR matrix is well formed and tidy, without trusting its arrays."""

from libc.stdint cimport int64_t

from fastml._kernels.cells cimport index

# Vectorisers of text give counts as int64.
ctypedef fused value:
    float
    double
    int64_t


def is_canonical(
    const value[::1] values, const index[::1] columns, const index[::1] row_starts,
    int64_t n_columns,
):
    """Say whether the rows between `row_starts` have rising columns in range, and store no zero."""
    cdef int64_t begin = row_starts[0], end = row_starts[row_starts.shape[0] - 1]
    if not 0 <= begin <= end <= min(values.shape[0], columns.shape[0]):
        return False
    cdef int64_t i, row, n_faults = 0, n_falls = 0
    cdef index lowest = 0, highest = 0
    with nogil:
        for row in range(1, row_starts.shape[0]):
            n_faults += row_starts[row] < row_starts[row - 1]
        for i in range(begin, end):
            n_faults += values[i] == 0
        for i in range(begin, end):
            lowest, highest = min(lowest, columns[i]), max(highest, columns[i])
        # Counting all falls and then taking back those between rows leaves loops that vectorise.
        for i in range(begin + 1, end):
            n_falls += columns[i] <= columns[i - 1]
        for row in range(0 if n_faults else row_starts.shape[0] - 1):
            i = row_starts[row]
            if begin < i < end:
                n_falls -= (columns[i] <= columns[i - 1]) & (i < row_starts[row + 1])
    return n_faults == n_falls == lowest == 0 and (highest < n_columns or begin == end)
