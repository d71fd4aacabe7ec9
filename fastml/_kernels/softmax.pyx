"""Turn each row's class scores into probabilities, or their logarithms."""

from libc.math cimport log1p
from libcpp.algorithm cimport copy
from libcpp.vector cimport vector

from fastml._kernels.simd cimport HALF, vexp, vload, vstore

cdef enum:
    RUN = 512  # Rows are taken about this many scores at a time, so that few classes fill vectors.


def normalise(const double[:, ::1] scores, bint logarithms, double[:, ::1] out):
    """Write the softmax of each row. A single score is that of a second class against 0."""
    cdef Py_ssize_t k = out.shape[1], length = RUN // k + 1, start = 0, count, i, j
    cdef vector[double] powers = vector[double](length * k + HALF)
    cdef vector[Py_ssize_t] best = vector[Py_ssize_t](length)
    cdef double* row
    cdef double top, rest
    with nogil:
        while start < out.shape[0]:
            count = min(length, out.shape[0] - start)
            for i in range(count):
                row = &out[start + i, 0]
                if scores.shape[1] < k:
                    top = scores[start + i, 0]
                    row[0], row[1] = min(-top, 0.0), min(top, 0.0)
                else:
                    copy(&scores[start + i, 0], &scores[start + i, 0] + k, row)
                best[i] = first_largest(row, k)
                top = row[best[i]]
                for j in range(k):
                    row[j] -= top
                    powers[i * k + j] = row[j]
            for i in range((count * k + HALF - 1) // HALF):
                vstore(&powers[i * HALF], vexp[double](vload(&powers[i * HALF])))
            for i in range(count):
                row, rest = &out[start + i, 0], 0
                for j in range(k):
                    rest += powers[i * k + j] * (j != best[i])
                if logarithms:
                    rest = log1p(rest)
                    for j in range(k):
                        row[j] -= rest
                else:
                    rest = 1 / (1 + rest)
                    for j in range(k):
                        row[j] = powers[i * k + j] * rest
            start += count


cdef inline Py_ssize_t first_largest(const double* row, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t best = 0, j
    cdef double top = row[0]
    for j in range(1, k):
        best += (j - best) * (row[j] > top)
        top = max(top, row[j])
    return best
