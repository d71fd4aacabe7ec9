"""The single passes over the rows behind the label and regression metrics, each O(rows)."""

from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from fastml._kernels.simd cimport HALF, dless, dload, dmax, dselect, dsplat, dstore, dsum, vd

ctypedef fused true_code:
    int8_t
    int32_t
    int64_t

ctypedef fused predicted_code:
    int8_t
    int32_t
    int64_t

cdef enum:
    RUN = 2048  # rows summed apart from the total, so that rounding grows slowly
    MOST_LANES = 8


def add_pairs(
    const true_code[::1] truth,
    const predicted_code[::1] predicted,
    const double[::1] weights,
    double[:, ::1] table,
    int64_t first_true,
    int64_t first_predicted,
):
    """Add each row's weight, or 1, to `table[truth - first_true, predicted - first_predicted]`.

    Returns False at the first pair that lies outside the table.
    """
    cdef uint64_t height = table.shape[0], width = table.shape[1], across, down
    cdef double* cells = &table[0, 0]
    cdef bint is_weighted = weights is not None, fits = True
    cdef Py_ssize_t row
    with nogil:
        for row in range(truth.shape[0]):
            down = <uint64_t>truth[row] - first_true
            across = <uint64_t>predicted[row] - first_predicted
            if down >= height or across >= width:
                fits = False
                break
            cells[down * width + across] += weights[row] if is_weighted else 1.0
    return fits


cdef inline vd load_up_to(const double* values, Py_ssize_t count, double padding) noexcept nogil:
    cdef double[MOST_LANES] lanes
    cdef int lane
    if count >= HALF:
        return dload(values)
    for lane in range(HALF):
        lanes[lane] = values[lane] if lane < count else padding
    return dload(lanes)


def mean_errors(
    const double[::1] targets,
    const double[::1] predicted,
    const double[::1] weights,
    double scale=1,
    double centre=0,
):
    """Return the weighted means of e, |e| and e^2, where e = (target - predicted) * scale - centre.

    Then the largest |e| in a row of positive weight. `predicted` None stands for the first target.
    """
    cdef bint is_constant = predicted is None, is_weighted = weights is not None
    cdef Py_ssize_t n_rows = targets.shape[0], row = 0, end, left
    cdef double total = 0, signed_total = 0, absolute_total = 0, squared_total = 0
    cdef double first = targets[0]
    cdef double[MOST_LANES] ones = [1, 1, 1, 1, 1, 1, 1, 1]
    cdef vd guess = dsplat(first), weight, error, share, weight_sum, signed_sum, absolute, squared
    cdef vd zero = dsplat(0), largest = zero
    cdef double[MOST_LANES] lanes
    with nogil:
        while row < n_rows:
            weight_sum = signed_sum = absolute = squared = zero
            end = min(row + RUN, n_rows)
            while row < end:
                left = n_rows - row
                weight = load_up_to(&weights[row] if is_weighted else &ones[0], left, 0)
                if not is_constant:
                    guess = load_up_to(&predicted[row], left, first)
                error = load_up_to(&targets[row], left, first) - guess
                error = error * dsplat(scale) - dsplat(centre)
                share = weight * error
                weight_sum += weight
                signed_sum += share
                absolute += dmax(share, -share)
                squared += share * error
                largest = dmax(largest, dselect(dless(zero, weight), dmax(error, -error), zero))
                row += HALF
            total += dsum(weight_sum)
            signed_total += dsum(signed_sum)
            absolute_total += dsum(absolute)
            squared_total += dsum(squared)
    dstore(lanes, largest)
    most = max([lanes[lane] for lane in range(HALF)])
    return signed_total / total, absolute_total / total, squared_total / total, most
