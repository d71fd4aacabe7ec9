"""Kernel matrices, and sums of coefficients times kernel values, in float64."""

from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from fastml._kernels.dual.lines cimport (
    CHUNK, LINE_STRIDE, MOST_BATCH, Scratch, batch_size, fill_lines, spare_lines,
)
from fastml._kernels.dual.points cimport UNIT, UNIT_VECTORS, Points, Source, borrow_source, pack
from fastml._kernels.metric cimport round_up
from fastml._kernels.panels cimport TILE_ROWS
from fastml._kernels.simd cimport HALF, RELAXED, atomic_load, dload, dsplat, dsum, vd

import numpy as np

FORMULAS = ("linear", "poly", "rbf", "sigmoid", "precomputed", "callable")
PADDING = UNIT
SQUARE = CHUNK


def longest_squared(kernel, table, const int32_t[::1] ids):
    """Return the highest |z|^2 among some rows."""
    cdef Source source
    cdef Points rows
    cdef Py_ssize_t first = 0, i
    cdef double half = 0
    borrow_source(kernel, table, &source)
    with nogil:
        while first < ids.shape[0]:
            pack(&rows, &source, &ids[first], min(TILE_ROWS, ids.shape[0] - first), False, False)
            for i in range(rows.count):
                half = max(half, (<double*>rows.halves)[i])
            first += rows.count
    return 2 * half


def fill_square(
    kernel, table, const int32_t[::1] ids, Py_ssize_t top, Py_ssize_t left, double[:, ::1] out
):
    """Write one SQUARE of the rows' kernel matrix, at or below the diagonal, and its mirror image.

    The rows of `out` are padded to a multiple of PADDING.
    """
    cdef Source source
    cdef Points rows, points
    cdef Scratch scratch
    cdef double* lines[MOST_BATCH]
    cdef Py_ssize_t first = 0, count, width, r, j
    borrow_source(kernel, table, &source)
    with nogil:
        pack(&rows, &source, &ids[top], min(CHUNK, ids.shape[0] - top), False, False)
        pack(&points, &source, &ids[left], min(CHUNK, ids.shape[0] - left), False, True)
        while first < rows.count:
            count = min(batch_size(&source), rows.count - first)
            width = min(points.count, top + first + count - left)
            for r in range(count):
                lines[r] = &out[top + first + r, left]
            fill_lines(&rows, first, count, &points, 0, round_up(width, UNIT), &lines[0], &scratch)
            for j in range(width):
                for r in range(count):
                    out[left + j, top + first + r] = lines[r][j]
            first += count


cdef class Expansion:
    """Support vectors in groups, each vector with one coefficient for each of its group's sums."""

    cdef tuple borrowed
    cdef Source source
    cdef vector[int32_t] ids
    cdef vector[Py_ssize_t] starts
    cdef Points points
    cdef double[:, ::1] coefficients

    def __cinit__(self, kernel, table, ids, sizes, coefficients):
        # Each group is padded with repeats of its last vector, whose coefficients are 0.
        padded = -(-sizes // UNIT) * UNIT
        starts, ends = np.append(0, padded.cumsum()), sizes.cumsum()
        places = np.arange(starts[len(sizes)]) + (ends - sizes - starts[:len(sizes)]).repeat(padded)
        last = ends.repeat(padded) - 1
        self.coefficients = np.ascontiguousarray(
            coefficients[:, np.minimum(places, last)] * (places <= last)
        )
        self.ids, self.starts = ids[np.minimum(places, last)], starts
        self.borrowed = kernel, table
        borrow_source(kernel, table, &self.source)
        pack(&self.points, &self.source, self.ids.data(), self.ids.size(), False, True)

    def add_sums(
        self, kernel, table, Py_ssize_t first, double[:, :, ::1] out, const int32_t[::1] stop
    ):
        """Add to out[row, group] the group's sums, for the table's rows from `first` on."""
        cdef Source source
        cdef Points rows
        cdef Scratch scratch
        cdef int32_t ids[MOST_BATCH]
        cdef double* lines[MOST_BATCH]
        cdef Py_ssize_t done = 0, count, group, start, width, r
        borrow_source(kernel, table, &source)
        with nogil:
            count = min(batch_size(&source), out.shape[0])
            lines[0] = <double*>spare_lines(&scratch, count)
            for r in range(count):
                lines[r] = lines[0] + r * LINE_STRIDE
            while done < out.shape[0] and not atomic_load(&stop[0], RELAXED):
                count = min(count, out.shape[0] - done)
                for r in range(count):
                    ids[r] = first + done + r
                pack(&rows, &source, ids, count, False, False)
                for group in range(out.shape[1]):
                    start = self.starts[group]
                    while start < self.starts[group + 1]:
                        width = min(CHUNK, self.starts[group + 1] - start)
                        fill_lines(&rows, 0, count, &self.points, start, width, &lines[0], &scratch)
                        for r in range(count):
                            self.weigh(lines[r], start, width, &out[done + r, group, 0])
                        start += width
                done += count

    cdef void weigh(
        self, const double* line, Py_ssize_t start, Py_ssize_t width, double* sums
    ) noexcept nogil:
        cdef Py_ssize_t k, unit, v
        cdef vd totals[UNIT_VECTORS]
        cdef const double* coefficients
        for k in range(self.coefficients.shape[0]):
            coefficients = &self.coefficients[k, start]
            for v in range(UNIT_VECTORS):
                totals[v] = dsplat(0)
            for unit in range(width // UNIT):
                for v in range(UNIT_VECTORS):
                    totals[v] += dload(line + unit * UNIT + v * HALF) * dload(
                        coefficients + unit * UNIT + v * HALF
                    )
            for v in range(1, UNIT_VECTORS):
                totals[0] += totals[v]
            sums[k] += dsum(totals[0])
