"""Products of small row-major float64 matrices, in register tiles.

A tile is TILE_ROWS rows by up to TILE_VECTORS vectors of the result. Operands and results must be
padded to whole tile rows and whole vectors. The tile keeps the multipliers busy and memory idle,
so it also fetches the rows that the caller will pack next.
"""

from libc.string cimport memcpy

from fastml._kernels.design cimport Reader
from fastml._kernels.simd cimport HALF, dload, dsplat, dstore, dsum, prefetch, vd

cdef enum:
    TILE_ROWS = 4
    TILE_VECTORS = 3  # with the operands, this fills 16 registers

cdef struct Ahead:
    const char* first
    Py_ssize_t row_bytes

# The size of each is a tile's width in vectors, known when compiling.
cdef struct One:
    char vectors[1]
cdef struct Two:
    char vectors[2]
cdef struct Three:
    char vectors[3]
ctypedef fused Width:
    One
    Two
    Three

cdef struct Product:
    # Element (i, l) of the left factor is left[i * row_step + l * depth_step].
    const double* left
    Py_ssize_t row_step, depth_step
    const double* right
    double* out
    Py_ssize_t stride, depth  # The right factor and the result share a stride.
    const char* ahead
    Py_ssize_t ahead_step


cdef inline Ahead rows_ahead(const Reader* reader, Py_ssize_t row) noexcept nogil:
    """The memory of a row-major table from this row on. Other tables have nothing to fetch."""
    if not reader.n_vector_columns:
        return Ahead(<const char*>reader, 0)
    cdef Py_ssize_t row_bytes = reader.matrix.origin.stride
    return Ahead(reader.matrix.origin.first + row * row_bytes, row_bytes)


cdef inline void add_products(
    const double* left, const double* right, Py_ssize_t count, Py_ssize_t n_columns,
    Py_ssize_t stride, double* out, Ahead ahead,
) noexcept nogil:
    """Add the lower triangle of left' right, and scraps above it, to `out`. Fetch `count` rows."""
    cdef Py_ssize_t n_bands = (n_columns + TILE_ROWS - 1) // TILE_ROWS, band, column = 0
    cdef Py_ssize_t n_tiles = 1 + n_bands * (n_columns // (TILE_VECTORS * HALF) + 2) // 2
    cdef Product product = Product(
        left, 1, stride, right, out, stride, count, ahead.first, ahead.row_bytes // n_tiles + 1
    )
    while column < n_columns:
        for band in range(column // TILE_ROWS, n_bands):
            _add_tile(&product, band * TILE_ROWS, column, (band + 1) * TILE_ROWS - column)
        column += TILE_VECTORS * HALF


cdef inline void add_matrix_product(
    const double* left, Py_ssize_t row_step, Py_ssize_t depth_step, const double* right,
    Py_ssize_t n_rows, Py_ssize_t depth, Py_ssize_t n_columns, Py_ssize_t stride, double* out,
) noexcept nogil:
    """Add left (n_rows x depth, by its two steps) times right (depth x n_columns) to `out`."""
    cdef Product product = Product(
        left, row_step, depth_step, right, out, stride, depth, <const char*>out, 0
    )
    cdef Py_ssize_t band, column = 0
    while column < n_columns:
        for band in range((n_rows + TILE_ROWS - 1) // TILE_ROWS):
            _add_tile(&product, band * TILE_ROWS, column, n_columns - column)
        column += TILE_VECTORS * HALF


cdef inline void dot_rows(
    const double* block, Py_ssize_t count, Py_ssize_t stride, const double* factors, double* out
) noexcept nogil:
    """Write each row's dot product with `factors`, for `count` rounded up to whole tile rows."""
    cdef vd sums[TILE_ROWS]
    cdef Py_ssize_t band, i, j
    for band in range((count + TILE_ROWS - 1) // TILE_ROWS):
        for i in range(TILE_ROWS):
            sums[i] = dsplat(0)
        for j in range(stride // HALF):
            for i in range(TILE_ROWS):
                sums[i] += dload(block + i * stride + j * HALF) * dload(factors + j * HALF)
        for i in range(TILE_ROWS):
            out[band * TILE_ROWS + i] = dsum(sums[i])
        block += TILE_ROWS * stride


cdef inline void add_band(
    const double* rows, const double* factors, Py_ssize_t stride, double* sums
) noexcept nogil:
    """Add TILE_ROWS rows, each times its factor, to `sums`."""
    cdef double held[TILE_ROWS]
    cdef Py_ssize_t i, j
    cdef vd total
    memcpy(held, factors, sizeof(held))
    for j in range(stride // HALF):
        total = dload(sums + j * HALF)
        for i in range(TILE_ROWS):
            total += held[i] * dload(rows + i * stride + j * HALF)
        dstore(sums + j * HALF, total)


cdef inline double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    """The dot product of two runs, which need no padding."""
    cdef Py_ssize_t n_vectors = count // HALF, i
    cdef vd sums = dsplat(0), others = dsplat(0)
    for i in range(n_vectors):
        sums, others = others, sums + dload(a + i * HALF) * dload(b + i * HALF)
    cdef double total = dsum(sums + others)
    for i in range(n_vectors * HALF, count):
        total += a[i] * b[i]
    return total


cdef inline void add_multiple(
    double* sums, double factor, const double* values, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count // HALF):
        dstore(sums + j * HALF, dload(sums + j * HALF) + factor * dload(values + j * HALF))
    for j in range(count // HALF * HALF, count):
        sums[j] += factor * values[j]


cdef inline void _add_tile(
    Product* product, Py_ssize_t row, Py_ssize_t column, Py_ssize_t n_wanted
) noexcept nogil:
    if n_wanted > 2 * HALF:
        _tile(<Three*>NULL, product, row, column)
    elif n_wanted > HALF:
        _tile(<Two*>NULL, product, row, column)
    else:
        _tile(<One*>NULL, product, row, column)


cdef inline void _tile(
    Width* width, Product* product, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    cdef const double* left = product.left + row * product.row_step
    cdef const double* right = product.right + column
    cdef double* out = product.out + row * product.stride + column
    cdef const char* ahead = product.ahead
    cdef Py_ssize_t stride = product.stride, row_step = product.row_step
    cdef vd sums[TILE_ROWS][TILE_VECTORS]
    cdef vd factor
    cdef Py_ssize_t i, j, n_vectors = sizeof(width[0])
    for i in range(TILE_ROWS):
        for j in range(n_vectors):
            sums[i][j] = dsplat(0)
    for _ in range(product.depth):
        prefetch(ahead)
        for i in range(TILE_ROWS):
            factor = dsplat(left[i * row_step])
            for j in range(n_vectors):
                sums[i][j] += factor * dload(right + j * HALF)
        left += product.depth_step
        right += stride
        ahead += product.ahead_step
    product.ahead = ahead
    for i in range(TILE_ROWS):
        for j in range(n_vectors):
            dstore(out + i * stride + j * HALF, dload(out + i * stride + j * HALF) + sums[i][j])
