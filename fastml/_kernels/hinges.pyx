"""Newton's steps for a hinge or a squared hinge plus ridge . theta^2 / 2, on a small table.

Both losses are piecewise quadratic, so a step goes to the minimum along its line, where the next
Hessian has the rows that have come to a kink. All rows are packed once, centred and ending in a 1.
For P parameters, a step costs P^2 / 2 for each row that bends, and P^3 / 6.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from fastml._kernels.design cimport BLOCK_ROWS, Reader, borrow_design, pack, zeros
from fastml._kernels.losses cimport HINGE, Block, binary_loss
from fastml._kernels.simd cimport HALF, dload, dstore, vd
from fastml._kernels.tiles cimport TILE_ROWS, Ahead, add_band, add_products, dot, dot_rows

cdef enum:
    TRIALS = 30
# A line's minimum is near enough where this share of the first slope is left.
cdef double FLAT = 0.01
# A smaller pivot, as a share of its diagonal, has lost too many digits.
cdef double LEAST_PIVOT = 1e-11

cdef cppclass Problem:
    int kind
    double width, loss, slack, drift
    Py_ssize_t size, stride, n_rows
    vector[Block] blocks
    # For each row: its values, its anchor, its margin, how the step changes that, and the slopes
    # and bends of the blocks, end to end.
    double* rows
    double* anchors
    double* margins
    double* moves
    double* slopes
    double* bends
    # For each parameter.
    double* ridge
    double* theta
    double* gradient
    double* step
    double* hessian
    double* scratch  # two blocks of rows


def descend(
    layout, const double[::1] centre, examples, loss, const double[::1] ridge,
    const Py_ssize_t[::1] fixed, double[:, ::1] state, double tol, double settled,
    Py_ssize_t budget,
):
    """Improve theta, the first row of `state`, and write its gradient and step in the next two.

    Return the value, slack and drift, the step's promised fall, the number of steps, and whether
    that fall is at most tol^2 value + settled min(slack, drift). Rounding may stop it before.
    """
    cdef const int32_t[::1] codes
    cdef const double[::1] weights, anchors
    cdef double[::1] duals
    cdef Problem problem
    cdef Problem* p = &problem
    cdef Reader reader
    codes, weights = examples
    p.kind, p.width, anchors, duals = loss
    borrow_design(layout, &reader)
    cdef vector[Py_ssize_t] present
    cdef Py_ssize_t size = state.shape[1], stride = reader.stride, n_steps = 0, i, j
    for i in range(codes.shape[0]):
        if weights is None or weights[i] > 0:
            present.push_back(i)
    p.size, p.stride, p.n_rows = size, stride, present.size()
    cdef vector[double] space
    _allocate(p, space)
    for j in range(size):
        p.ridge[j], p.theta[j], p.scratch[j] = ridge[j], state[0, j], -1
        if j < size - 1:
            p.scratch[j] = centre[j]
    pack(&reader, present.data(), p.n_rows, p.scratch, p.rows)
    for i in range(p.n_rows):
        p.blocks[i // BLOCK_ROWS].codes[i % BLOCK_ROWS] = codes[present[i]]
        p.blocks[i // BLOCK_ROWS].weights[i % BLOCK_ROWS] = (
            1 if weights is None else weights[present[i]]
        )
        p.anchors[i] = anchors[present[i]] if p.kind == HINGE else 0
        for j in range(fixed.shape[0]):
            p.rows[i * stride + fixed[j]], p.ridge[fixed[j]] = 0, 1

    cdef double value = INFINITY, earlier, fall = INFINITY
    cdef bint converged = False
    with nogil:
        while n_steps < budget:
            earlier, value = value, _measure(p)
            if not _solve(p):
                break
            fall, n_steps = -dot(p.gradient, p.step, stride), n_steps + 1
            converged = fall <= tol * tol * fabs(value) + settled * min(p.slack, p.drift)
            if converged or not value < earlier or not _advance(p, fall):
                break
    for j in range(size):
        state[0, j], state[1, j], state[2, j] = p.theta[j], p.gradient[j], p.step[j]
    for i in range(p.n_rows if p.kind == HINGE else 0):
        duals[present[i]] = p.blocks[i // BLOCK_ROWS].duals[i % BLOCK_ROWS]
    return value, p.slack, p.drift, fall, n_steps, converged


cdef int _allocate(Problem* p, vector[double]& space) except -1:
    cdef Py_ssize_t n_blocks = (p.n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS, b
    cdef Py_ssize_t n = n_blocks * BLOCK_ROWS, stride = p.stride
    p.rows = zeros(space, n * (stride + 6) + stride * (4 + stride + 2 * BLOCK_ROWS))
    p.anchors = p.rows + n * stride
    p.margins, p.moves, p.slopes = p.anchors + n, p.anchors + 2 * n, p.anchors + 3 * n
    p.bends, p.ridge = p.anchors + 4 * n, p.anchors + 6 * n
    p.theta, p.gradient, p.step = p.ridge + stride, p.ridge + 2 * stride, p.ridge + 3 * stride
    p.hessian, p.scratch = p.ridge + 4 * stride, p.ridge + (4 + stride) * stride
    p.loss = p.slack = p.drift = 0
    p.blocks.resize(n_blocks)
    for b in range(n_blocks):
        p.blocks[b].count = min(<Py_ssize_t>BLOCK_ROWS, p.n_rows - b * BLOCK_ROWS)
        p.blocks[b].margins = p.anchors + 5 * n + b * BLOCK_ROWS
        p.blocks[b].slopes, p.blocks[b].bends = p.slopes + b * BLOCK_ROWS, p.bends + b * BLOCK_ROWS
    return 0


cdef void _weigh(Problem* p, double length) noexcept nogil:
    """Find the losses and their derivatives, this far along the step."""
    cdef Block* block
    cdef Py_ssize_t b, first, i
    p.loss = p.slack = p.drift = 0
    for b in range(<Py_ssize_t>p.blocks.size()):
        block, first = &p.blocks[b], b * BLOCK_ROWS
        block.loss = block.slack = block.drift = 0
        memcpy(block.duals, p.anchors + first, sizeof(block.duals))
        for i in range(BLOCK_ROWS):
            block.margins[i] = p.margins[first + i] + length * p.moves[first + i]
        binary_loss(block, p.kind, p.width)
        p.loss += block.loss
        p.slack += block.slack
        p.drift += block.drift


cdef double _measure(Problem* p) noexcept nogil:
    """Return the objective, and find its gradient and the lower triangle of its Hessian."""
    cdef Py_ssize_t stride = p.stride, b, count, i, j
    cdef double* bent = p.scratch
    cdef double* weighted = p.scratch + BLOCK_ROWS * stride
    cdef const double* rows
    cdef Block* block
    cdef vd part
    dot_rows(p.rows, p.n_rows, stride, p.theta, p.margins)
    _weigh(p, 0)
    memset(p.hessian, 0, stride * stride * sizeof(double))
    for j in range(p.size):
        p.gradient[j], p.hessian[j * stride + j] = p.ridge[j] * p.theta[j], p.ridge[j]
    cdef double value = p.loss + dot(p.gradient, p.theta, stride) / 2
    for b in range(<Py_ssize_t>p.blocks.size()):
        block, rows, count = &p.blocks[b], p.rows + b * BLOCK_ROWS * stride, 0
        for i in range((block.count + TILE_ROWS - 1) // TILE_ROWS):
            j = i * TILE_ROWS
            add_band(rows + j * stride, block.slopes + j, stride, p.gradient)
        for i in range(block.count):
            if block.bends[i] > 0:
                for j in range(stride // HALF):
                    part = dload(rows + i * stride + j * HALF)
                    dstore(bent + count * stride + j * HALF, part)
                    dstore(weighted + count * stride + j * HALF, block.bends[i] * part)
                count += 1
        add_products(weighted, bent, count, p.size, stride, p.hessian, Ahead(<char*>bent, 0))
    return value


cdef bint _solve(Problem* p) noexcept nogil:
    """Find Newton's step by Cholesky's method, in place, or say that the Hessian is singular."""
    cdef Py_ssize_t stride = p.stride, i, j
    cdef double* line
    cdef double* other
    cdef double pivot
    for j in range(p.size):
        line = p.hessian + j * stride
        pivot = line[j] - dot(line, line, j)
        if not pivot > LEAST_PIVOT * line[j]:
            return False
        line[j] = 1 / sqrt(pivot)
        p.step[j] = (-p.gradient[j] - dot(line, p.step, j)) * line[j]
        for i in range(j + 1, p.size):
            other = p.hessian + i * stride
            other[j] = (other[j] - dot(other, line, j)) * line[j]
    for j in reversed(range(p.size)):
        line = p.hessian + j * stride
        p.step[j] *= line[j]
        for i in range(j):
            p.step[i] -= p.step[j] * line[i]
    return True


cdef bint _advance(Problem* p, double fall) noexcept nogil:
    """Go to the minimum along the step, by Newton's method within a bracket, if it is found."""
    cdef Py_ssize_t n_rows = p.n_rows, i, j
    cdef double length = 1, short = 0, far = INFINITY, pull = 0, stiffness = 0, slope, bend
    dot_rows(p.rows, n_rows, p.stride, p.step, p.moves)
    for j in range(p.size):
        pull += p.ridge[j] * p.theta[j] * p.step[j]
        stiffness += p.ridge[j] * p.step[j] * p.step[j]
    for _ in range(TRIALS):
        _weigh(p, length)
        slope = pull + length * stiffness + dot(p.slopes, p.moves, n_rows)
        if fabs(slope) <= FLAT * fall:
            for j in range(p.size):
                p.theta[j] += length * p.step[j]
            return True
        for i in range(n_rows):
            p.bends[i] *= p.moves[i]
        bend = stiffness + dot(p.bends, p.moves, n_rows)
        short, far = (length, far) if slope < 0 else (short, length)
        length -= slope / bend
        if not short < length < far:
            length = (short + far) / 2 if far < INFINITY else 2 * short
    return False
