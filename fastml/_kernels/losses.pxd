"""Losses of a linear classifier and their derivatives, for a block of rows.

With s = +1 or -1 for a row's class and z its margin, a binary loss is a function of m = s z:

    logistic        log(1 + exp(-m))
    squared hinge   max(1 - m, 0)^2
    hinge           the maximum over 0 <= u <= 1 of u (1 - m) - width (u - anchor)^2 / 2

The last is the hinge's augmented Lagrangian. It is smooth, and lies below the hinge by its `slack`,
which vanishes as the anchors approach the dual solution. So does its second term, the `drift`.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from fastml._kernels.design cimport BLOCK_ROWS
from fastml._kernels.simd cimport (
    HALF, dexp, dless, dload, dlog_ratio, dmax, dmin, dselect, dsplat, dstore, dsum, vd
)
from fastml._kernels.tiles cimport TILE_ROWS

cdef enum:
    LOGISTIC, SQUARED_HINGE, HINGE

# Rows past `count` have weight 0. A slope or a bend is a first or second derivative by the margin.
cdef struct Block:
    Py_ssize_t count
    int32_t codes[BLOCK_ROWS]
    double weights[BLOCK_ROWS]
    double duals[BLOCK_ROWS]  # each row's anchor going in, and its best u coming out
    double* margins
    double* slopes
    double* bends
    double loss, slack, drift  # running totals


cdef inline void binary_loss(Block* block, int kind, double width) noexcept nogil:
    cdef double signs[BLOCK_ROWS]
    cdef vd zero = dsplat(0), one = dsplat(1), losses = zero, slacks = zero, drifts = zero
    cdef vd weight, m, loss, pull, bend, small, large, anchor, drift
    cdef Py_ssize_t i = 0
    for i in range(BLOCK_ROWS):
        signs[i] = 2 * block.codes[i] - 1
    i = 0
    while i < block.count or i % TILE_ROWS:  # The sums that follow take whole bands of rows.
        weight, m = dload(block.weights + i), dload(signs + i) * dload(block.margins + i)
        if kind == LOGISTIC:
            small = dexp(dmin(m, -m))
            large = 1 / (1 + small)
            loss = dlog_ratio(one, small) + dmax(zero, -m)
            pull, bend = dselect(dless(m, zero), large, small * large), small * large * large
        elif kind == SQUARED_HINGE:
            pull = 2 * dmax(zero, 1 - m)
            loss, bend = pull * pull / 4, dselect(dless(m, one), dsplat(2), zero)
        else:
            anchor = dload(block.duals + i)
            pull = dmin(one, dmax(zero, anchor + (1 - m) * (1 / width)))
            drift = width / 2 * (pull - anchor) * (pull - anchor)
            loss = pull * (1 - m) - drift
            drifts += weight * drift
            bend = dselect(dless(zero, pull * (1 - pull)), dsplat(1 / width), zero)
            slacks += weight * (dmax(zero, 1 - m) - loss)
            dstore(block.duals + i, pull)
        losses += weight * loss
        dstore(block.slopes + i, -weight * pull * dload(signs + i))
        dstore(block.bends + i, weight * bend)
        i += HALF
    block.loss += dsum(losses)
    block.slack += dsum(slacks)
    block.drift += dsum(drifts)


cdef inline void softmax_loss(Block* block, Py_ssize_t n_classes, Py_ssize_t stride) noexcept nogil:
    """Margins lie `stride` to a row, and become probabilities. Bends are the Hessian's diagonal.

    A row's own class is summed apart from the rest, so that a near certainty keeps its digits.
    """
    cdef double own[BLOCK_ROWS]
    cdef double excess[BLOCK_ROWS]
    cdef double shortfall[BLOCK_ROWS]
    cdef double top, rest, share
    cdef double* row
    cdef vd values, losses = dsplat(0)
    cdef Py_ssize_t n_vectors = stride // HALF, i, k
    for i in range(BLOCK_ROWS):
        excess[i] = shortfall[i] = 0
    for i in range(block.count):
        row, top = block.margins + i * stride, -INFINITY
        for k in range(n_classes):
            top = max(top, row[k])
        for k in range(n_classes, stride):
            row[k] = -INFINITY
        own[i], shortfall[i] = top, top - row[block.codes[i]]
    for i in range(block.count):
        row = block.margins + i * stride
        for k in range(n_vectors):
            dstore(row + k * HALF, dexp(dload(row + k * HALF) - own[i]))
    for i in range(block.count):
        row = block.margins + i * stride
        own[i], row[block.codes[i]] = row[block.codes[i]], 0
    for i in range(block.count):
        row, values = block.margins + i * stride, dsplat(0)
        for k in range(n_vectors):
            values += dload(row + k * HALF)
        rest = dsum(values)
        excess[i], share = rest + (own[i] - 1), 1 / (own[i] + rest)
        for k in range(n_vectors):
            values = dload(row + k * HALF) * share
            dstore(row + k * HALF, values)
            dstore(block.slopes + i * stride + k * HALF, block.weights[i] * values)
            dstore(block.bends + i * stride + k * HALF, block.weights[i] * values * (1 - values))
        k = i * stride + block.codes[i]
        block.margins[k], block.slopes[k] = own[i] * share, -block.weights[i] * rest * share
        block.bends[k] = -block.slopes[k] * block.margins[k]
    for i in range((block.count + HALF - 1) // HALF):
        values = dload(shortfall + i * HALF) + dlog_ratio(dsplat(1), dload(excess + i * HALF))
        losses += dload(block.weights + i * HALF) * values
    block.loss += dsum(losses)
