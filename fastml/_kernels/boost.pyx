"""The arithmetic of AdaBoost: the rows' weights from round to round, and weighted medians.

A round gives each row a loss from 0 to 1, whose weighted mean is the member's error. Each weight
is then multiplied by exp(the member's weight * loss), and all are scaled back to their first total.
Both steps are O(rows), in a few passes each.
"""

from libc.math cimport INFINITY, exp
from libc.stdint cimport int64_t

from fastml._kernels.simd cimport (
    HALF, Vector, dless, dload, dselect, dsplat, dstore, dsum, vd, vexp, vload, vsplat, vstore,
)

import numpy as np

cdef enum Loss:
    ZERO_ONE
    LINEAR
    SQUARE
    EXPONENTIAL

_LOSSES = {"zero_one": ZERO_ONE, "linear": LINEAR, "square": SQUARE, "exponential": EXPONENTIAL}
# No weight falls below this share of its first value, so no row is lost and no sum underflows.
cdef double LEAST_SHARE = 2.0**-256


cdef class RowWeights:
    """The weights of rows with these `targets`: numbers, or classes for the loss "zero_one"."""

    cdef readonly object weights  # changed in place
    cdef const double[::1] targets
    cdef double[::1] first, current, losses  # padded with zeros to pairs of vectors
    cdef Loss loss
    cdef double total, worst, lost  # `lost` is the weighted sum of the losses

    def __cinit__(self, first, const double[::1] targets, loss):
        arrays = np.zeros((3, len(targets) + 2 * HALF - 1 & -2 * HALF))
        arrays[:2, :len(targets)] = first
        self.first, self.current, self.losses = arrays
        self.weights, self.total = arrays[1, :len(targets)], first.sum()
        self.targets, self.loss = targets, _LOSSES[loss]

    def judge(self, const double[::1] outputs):
        """Note each row's loss from a member's outputs, and return their weighted mean."""
        cdef const double* targets = &self.targets[0]
        cdef const double* weights = &self.current[0]
        cdef double* losses = &self.losses[0]
        cdef int64_t i, n_rows = self.targets.shape[0]
        with nogil:
            self.worst = 1
            if self.loss == ZERO_ONE:
                for i in range(n_rows):
                    losses[i] = 1.0 if outputs[i] != targets[i] else 0.0
            else:
                for i in range(n_rows):  # halves, whose difference cannot overflow
                    losses[i] = abs(outputs[i] / 2 - targets[i] / 2)
                self.normalise_residuals()
            self.lost = _dot(weights, losses, self.losses.shape[0])
        return self.lost / self.total

    cdef void normalise_residuals(self) noexcept nogil:
        cdef double* losses = &self.losses[0]
        cdef int64_t i, part, n_vectors = self.losses.shape[0] // HALF
        cdef vd zero = dsplat(0), top = zero, loss
        cdef double tops[HALF]
        cdef double largest = 0
        cdef Vector[double] one = vsplat[double](1)
        for part in range(n_vectors):
            i = part * HALF
            loss = dselect(dless(zero, dload(&self.current[i])), dload(losses + i), zero)
            dstore(losses + i, loss)
            top = dselect(dless(top, loss), loss, top)
        dstore(tops, top)
        for i in range(HALF):
            largest = max(largest, tops[i])
        for part in range(n_vectors if largest else 0):
            i = part * HALF
            loss = dload(losses + i) / dsplat(largest)
            dstore(losses + i, loss * loss if self.loss == SQUARE else loss)
            if self.loss == EXPONENTIAL:
                vstore(losses + i, one - vexp(vload(losses + i) * vsplat[double](-1)))
        if self.loss == EXPONENTIAL:
            self.worst = 1 - exp(-1)

    def reweigh(self, double step):
        """Move weight to the rows that were judged worst, by a member's weight `step`."""
        cdef const double* first = &self.first[0]
        cdef double* weights = &self.current[0]
        cdef double* factors = &self.losses[0]
        cdef int64_t i, part, size = self.current.shape[0]
        cdef double total, weight, spared = exp(-step), wanted = self.total
        cdef Vector[double] worst = vsplat(self.worst), exponent
        with nogil:
            # The worst rows' factor is 1, so that nothing overflows and the total stays positive.
            if self.loss == ZERO_ONE:
                total = self.lost + spared * (wanted - self.lost)
            else:
                for part in range(size // HALF):
                    exponent = vload(factors + part * HALF) - worst
                    vstore(factors + part * HALF, vexp(exponent * vsplat(step)))
                total, spared = _dot(weights, factors, size), 0
            for i in range(size):
                weight = weights[i] * max(factors[i], spared) / total * wanted
                weights[i] = max(weight, first[i] * LEAST_SHARE)


cdef inline double _dot(const double* a, const double* b, int64_t size) noexcept nogil:
    cdef vd even = dsplat(0), odd = even
    cdef int64_t pair, i
    for pair in range(size // (2 * HALF)):
        i = 2 * HALF * pair
        even += dload(a + i) * dload(b + i)
        odd += dload(a + i + HALF) * dload(b + i + HALF)
    return dsum(even + odd)


def weighted_medians(const double[:, ::1] values, const double[::1] weights):
    """Return each row's least value with half of the weight at or below it.

    Only the first values count, one for each weight. Each is tried in turn, unless those tried
    before have ruled it out, so about 2 log(values) of them are weighed against the rest.
    """
    result = np.empty(values.shape[0])
    cdef double[::1] medians = result
    cdef int64_t row, i, count = weights.shape[0]
    cdef double low, high, value
    cdef const double* own
    with nogil:
        for row in range(values.shape[0]):
            own, low, high = &values[row, 0], -INFINITY, INFINITY
            for i in range(count):
                value = own[i]
                if (low < value) & (value < high):
                    if _is_half_below(own, &weights[0], count, value):
                        high = value
                    else:
                        low = value
            medians[row] = high
    return result


cdef inline bint _is_half_below(
    const double* values, const double* weights, int64_t count, double limit
) noexcept nogil:
    """Whether the values up to `limit` weigh as much as the others."""
    cdef vd zero = dsplat(0), below = zero, above = zero, weight, part
    cdef int64_t vector, i
    for vector in range(count // HALF):
        weight = dload(weights + vector * HALF)
        part = dselect(dless(dsplat(limit), dload(values + vector * HALF)), weight, zero)
        above += part
        below += weight - part
    cdef double excess = dsum(below - above)
    for i in range(count - count % HALF, count):
        excess += weights[i] * (1 - 2 * (values[i] > limit))
    return excess >= 0
