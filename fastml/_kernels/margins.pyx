"""One pass of a linear classifier over rows: margins, loss, gradient and, if asked, curvature.

A row has a packed part, its dense columns minus their centres and then a 1, and perhaps a stored
part: its sparse entries. `places` says where the packed columns stand among all P. Parameters and
gradient are P x K, for K = 1 margin or one for each class. A block of rows is read once, and all
of its sums are taken while it is in the cache.

Curvature is the Hessian's diagonal, P x K, or a P x P matrix for each pair of classes k > l: the
sum of w p_k p_l x x', with each product in one of the two triangles. Most of softmax's pairs weigh
little, so they are thinned without bias: a term whose size w p_k p_l (rarities . x^2) is below the
smaller of its classes' `grains` is scaled up to that, and kept in that proportion of the rows.
A row costs P K, and P^2 / 2 for each pair that keeps it.
"""

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from fastml._kernels.blocks cimport BLOCK_CELLS, LEAST_ROWS
from fastml._kernels.design cimport (
    BLOCK_ROWS, Reader, Stored, borrow_design, dot_stored, fetch, pack, read_stored, scatter, zeros
)
from fastml._kernels.losses cimport HINGE, Block, binary_loss, softmax_loss
from fastml._kernels.simd cimport HALF, RELAXED, atomic_load, dload, dstore, vd
from fastml._kernels.tiles cimport (
    TILE_ROWS, Ahead, add_band, add_matrix_product, add_multiple, add_products, dot_rows,
    rows_ahead,
)

cdef enum:
    N_BARS = 1021  # a prime, so that no row or pair keeps meeting the same bars
    TURN = 263

# Fractions from 0 to 1, of which any run is spread evenly.
cdef double BARS[N_BARS + BLOCK_ROWS]
BARS[:] = [(i + 1) * 0.6180339887498949 % 1 for i in range(N_BARS + BLOCK_ROWS)]

cdef cppclass Pass:
    Reader packed, sparse
    bint has_sparse
    const Py_ssize_t* places
    Py_ssize_t n_packed, stride, size, n_margins, width  # width: n_margins, padded if above 1
    # How many of a stored column's numbers are taken: whole vectors, if they end within the
    # intercept's, which come last. Past the margins, factors are 0 and results are ignored.
    Py_ssize_t reach
    Block block
    Py_ssize_t rows[BLOCK_ROWS]
    double* values
    # The block's stored entries, row after row.
    Py_ssize_t starts[BLOCK_ROWS + 1]
    vector[int32_t] entry_places
    vector[double] entry_values
    Py_ssize_t turn  # the first of the bars that the next pair's rows must clear
    # Room for the rows that one pair of classes takes: as they are, and weighted.
    double* chosen
    double* weighted


def sweep(
    columns, examples, loss, const double[:, ::1] theta, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t step, double[:, ::1] gradient, double[:, ::1] diagonal, double[:, :, ::1] pairs,
    thinning, const int32_t[::1] cancelled,
):
    """Add the sums of every `step`-th row to the outputs, and return the loss, slack and drift.

    `diagonal` and `pairs` may be None. The hinge reads each row's anchor, and writes its dual.
    """
    cdef const Py_ssize_t[::1] places
    cdef const int32_t[::1] codes
    cdef const double[::1] centre, weights, anchors, grains, rarities
    cdef double[::1] duals
    cdef int kind
    cdef double hinge_width
    packed, places, centre, stored = columns
    codes, weights = examples
    kind, hinge_width, anchors, duals = loss
    grains, rarities = thinning

    cdef Pass state
    cdef Block* block = &state.block
    borrow_design(packed, &state.packed)
    state.has_sparse = stored is not None
    if state.has_sparse:
        borrow_design(stored, &state.sparse)
    cdef bint weighted = weights is not None, has_diagonal = diagonal is not None
    cdef Py_ssize_t n_pairs = 0 if pairs is None else pairs.shape[0], k = theta.shape[1], i, j, c
    cdef Py_ssize_t stride = state.packed.stride, unit = max(<Py_ssize_t>HALF, TILE_ROWS)
    cdef Py_ssize_t width = 1 if k == 1 else (k + unit - 1) // unit * unit
    cdef Py_ssize_t length = BLOCK_ROWS if n_pairs else BLOCK_CELLS // stride // unit * unit
    length = min(max(length, <Py_ssize_t>LEAST_ROWS), <Py_ssize_t>BLOCK_ROWS)
    state.places, state.n_packed, state.stride = &places[0], places.shape[0], stride
    state.size, state.n_margins, state.width = theta.shape[0], k, width
    state.reach = (k + HALF - 1) // HALF * HALF if 2 * k >= HALF else k

    cdef vector[double] spaces[5]
    cdef double* origin = zeros(spaces[0], stride * (1 + length * (3 if n_pairs else 1)))
    state.values = origin + stride
    state.chosen = state.values + length * stride
    state.weighted = state.chosen + length * stride
    block.margins = zeros(spaces[1], 3 * BLOCK_ROWS * width)
    block.slopes = block.margins + BLOCK_ROWS * width
    block.bends = block.slopes + BLOCK_ROWS * width
    block.loss = block.slack = block.drift = 0
    state.turn = start % N_BARS
    # Coefficients lie column by column, and the sums of the packed part margin by margin.
    cdef double* coef = zeros(spaces[2], stride * width)
    cdef double* sums = zeros(spaces[3], 2 * width * stride)
    cdef double* squares = sums + width * stride
    cdef double* products = zeros(spaces[4], n_pairs * stride * stride)

    with nogil:
        for j in range(state.n_packed):
            origin[j] = centre[j]
            memcpy(coef + j * width, &theta[places[j], 0], k * sizeof(double))
        while start < stop and not atomic_load(&cancelled[0], RELAXED):
            i = 0
            while i < length and start < stop:
                state.rows[i], block.codes[i] = start, codes[start]
                block.weights[i] = weights[start] if weighted else 1
                block.duals[i] = anchors[start] if kind == HINGE else 0
                i += block.weights[i] > 0
                start += step
            block.count = i
            for i in range(block.count, BLOCK_ROWS):
                block.codes[i], block.weights[i], block.duals[i] = 0, 0, 0

            pack(&state.packed, state.rows, block.count, origin, state.values)
            find_margins(&state, coef, &theta[0, 0])
            if k == 1:
                binary_loss(block, kind, hinge_width)
            else:
                softmax_loss(block, k, width)
            for i in range(block.count if kind == HINGE else 0):
                duals[state.rows[i]] = block.duals[i]
            add_rows(&state, block.slopes, sums, &gradient[0, 0], start, step)
            if n_pairs:
                add_pairs(&state, &grains[0], &rarities[0], products, &pairs[0, 0, 0])
            elif has_diagonal:
                square_rows(&state)
                add_rows(&state, block.bends, squares, &diagonal[0, 0], start, step)

        for j in range(state.n_packed):
            for c in range(k):
                gradient[places[j], c] += sums[c * stride + j]
                if has_diagonal:
                    diagonal[places[j], c] += squares[c * stride + j]
        for c in range(n_pairs):
            for i in range(state.n_packed):
                for j in range(i + 1):
                    pairs[c, places[i], places[j]] += products[(c * stride + i) * stride + j]
    return block.loss, block.slack, block.drift


def assemble(const double[:, :, ::1] pairs, double[:, :, :, ::1] hessian):
    """Add the P x K x P x K Hessian that these pairs of classes make."""
    cdef Py_ssize_t size = hessian.shape[0], n_margins = hessian.shape[1], pair, i, j, k, other
    cdef double value
    with nogil:
        for i in range(size):
            for j in range(size):
                pair = 0
                for k in range(n_margins > 1, n_margins):
                    for other in range(max(k, 1)):
                        value = pairs[pair, i, j] + (pairs[pair, j, i] if i != j else 0)
                        hessian[i, k, j, k] += value
                        if k:
                            hessian[i, other, j, other] += value
                            hessian[i, k, j, other] = hessian[i, other, j, k] = -value
                        pair += 1


cdef inline Stored entries(Pass* state, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t first = state.starts[i]
    return Stored(
        state.entry_places.data() + first, state.entry_values.data() + first,
        state.starts[i + 1] - first,
    )


cdef int read_entries(Pass* state) except -1 nogil:
    cdef Py_ssize_t end = 0, i
    cdef Stored row
    state.starts[0] = 0
    for i in range(state.block.count):
        row = read_stored(&state.sparse, state.rows[i])
        if end + row.count >= <Py_ssize_t>state.entry_places.size():
            state.entry_places.resize(2 * (end + row.count) + 1)
            state.entry_values.resize(state.entry_places.size())
        memcpy(state.entry_places.data() + end, row.places, row.count * sizeof(int32_t))
        memcpy(state.entry_values.data() + end, row.values, row.count * sizeof(double))
        end += row.count
        state.starts[i + 1] = end
    return 0


cdef int find_margins(Pass* state, const double* coef, const double* theta) except -1 nogil:
    cdef Py_ssize_t count = state.block.count, k = state.n_margins, width = state.width, i
    cdef double* margins = state.block.margins
    cdef Stored row
    if k == 1:
        dot_rows(state.values, count, state.stride, coef, margins)
    else:
        memset(margins, 0, BLOCK_ROWS * width * sizeof(double))
        add_matrix_product(
            state.values, state.stride, 1, coef, count, state.n_packed, k, width, margins
        )
    if not state.has_sparse:
        return 0
    read_entries(state)
    for i in range(count):
        row = entries(state, i)
        if k == 1:
            margins[i] += dot_stored(row, theta)
        else:
            add_terms(row, theta, k, state.reach, margins + i * width)
    return 0


cdef void add_rows(
    Pass* state, const double* factors, double* packed_sums, double* sums, Py_ssize_t next_row,
    Py_ssize_t step,
) noexcept nogil:
    """Add each row times its factors to the sums, and fetch the next block meanwhile."""
    cdef Py_ssize_t count = state.block.count, k = state.n_margins, stride = state.stride, i, j
    cdef Ahead ahead = rows_ahead(&state.packed, next_row)
    cdef double factor
    cdef Stored row
    if k == 1:
        for i in range((count + TILE_ROWS - 1) // TILE_ROWS):
            for j in range(i * TILE_ROWS, (i + 1) * TILE_ROWS):
                fetch(ahead.first + j * step * ahead.row_bytes, min(ahead.row_bytes, 8 * stride))
            add_band(
                state.values + i * TILE_ROWS * stride, factors + i * TILE_ROWS, stride, packed_sums
            )
    else:
        add_matrix_product(
            factors, 1, state.width, state.values, k, count, state.n_packed, stride, packed_sums
        )
    for i in range(count if state.has_sparse else 0):
        row, factor = entries(state, i), factors[i]
        if k > 1:
            for j in range(row.count):
                add_multiple(
                    sums + row.places[j] * k, row.values[j], factors + i * state.width, state.reach
                )
        elif factor != 0:
            scatter(row, factor, sums)


cdef inline void add_terms(
    Stored row, const double* theta, Py_ssize_t k, Py_ssize_t count, double* sums
) noexcept nogil:
    """Add each entry times the first `count` numbers from its row of `theta` on."""
    cdef Py_ssize_t i, j
    cdef vd total
    for j in range(count // HALF):
        total = dload(sums + j * HALF)
        for i in range(row.count):
            total += row.values[i] * dload(theta + row.places[i] * k + j * HALF)
        dstore(sums + j * HALF, total)
    for j in range(count // HALF * HALF, count):
        for i in range(row.count):
            sums[j] += row.values[i] * theta[row.places[i] * k + j]


cdef void square_rows(Pass* state) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(state.block.count * state.stride):
        state.values[i] *= state.values[i]
    for i in range(state.starts[state.block.count] if state.has_sparse else 0):
        state.entry_values[i] *= state.entry_values[i]


cdef void add_pairs(
    Pass* state, const double* grains, const double* rarities, double* products, double* pairs
) noexcept nogil:
    cdef Block* block = &state.block
    cdef Py_ssize_t members[BLOCK_ROWS]
    cdef double weights[BLOCK_ROWS]
    cdef double sizes[BLOCK_ROWS]
    cdef double own[BLOCK_ROWS]
    cdef Py_ssize_t width = state.width, count = 0, i, k, other
    cdef const double* bars
    cdef double grain
    if width == 1:
        for i in range(block.count):
            members[count], weights[count] = i, block.bends[i]
            count += block.bends[i] > 0
        add_outer_products(state, members, weights, count, products, pairs)
        return
    for i in range(block.count):
        sizes[i] = size_of_row(state, i, rarities)
    for k in range(1, state.n_margins):
        for i in range(block.count):
            own[i] = block.weights[i] * sizes[i] * block.margins[i * width + k]
        for other in range(k):
            state.turn = (state.turn + TURN) % N_BARS
            count, grain, bars = 0, min(grains[k], grains[other]), BARS + state.turn
            for i in range(block.count):
                weights[i], members[count] = own[i] * block.margins[i * width + other], i
                count += weights[i] > grain * bars[i]
            for i in range(count):
                weights[i] = max(weights[members[i]], grain) / sizes[members[i]]
            add_outer_products(state, members, weights, count, products, pairs)
            products += state.stride * state.stride
            pairs += state.size * state.size


cdef double size_of_row(Pass* state, Py_ssize_t i, const double* rarities) noexcept nogil:
    cdef const double* values = state.values + i * state.stride
    cdef double size = 0
    cdef Py_ssize_t j
    cdef Stored row
    for j in range(state.n_packed):
        size += values[j] * values[j] * rarities[state.places[j]]
    if state.has_sparse:
        row = entries(state, i)
        for j in range(row.count):
            size += row.values[j] * row.values[j] * rarities[row.places[j]]
    return size


cdef void add_outer_products(
    Pass* state, const Py_ssize_t* members, const double* weights, Py_ssize_t count,
    double* products, double* matrix,
) noexcept nogil:
    cdef Py_ssize_t stride = state.stride, i, j, a
    cdef double* rows = state.values if count == state.block.count else state.chosen
    cdef const double* values
    cdef double* line
    cdef double factor
    cdef Stored row
    cdef vd part
    if not count:
        return
    for i in range(count):
        values = state.values + members[i] * stride
        for j in range(stride // HALF):
            part = dload(values + j * HALF)
            dstore(state.weighted + i * stride + j * HALF, weights[i] * part)
            if rows == state.chosen:
                dstore(rows + i * stride + j * HALF, part)
    add_products(
        state.weighted, rows, count, state.n_packed, stride, products, Ahead(<char*>rows, 0)
    )
    for i in range(count if state.has_sparse else 0):
        row, values = entries(state, members[i]), rows + i * stride
        for a in range(row.count):
            line, factor = matrix + row.places[a] * state.size, weights[i] * row.values[a]
            for j in range(a + 1):
                line[row.places[j]] += factor * row.values[j]
            for j in range(state.n_packed):
                line[state.places[j]] += factor * values[j]
