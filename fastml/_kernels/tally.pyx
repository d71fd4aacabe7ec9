"""The single passes over the rows behind the label and regression metrics, each O(rows)."""

from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from fastml._kernels.simd cimport HALF, dload, dmax, dsplat, dstore, vd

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


cdef inline double lane_sum(vd vector) noexcept nogil:
    cdef double[MOST_LANES] lanes
    cdef double total = 0
    cdef int lane
    dstore(lanes, vector)
    for lane in range(HALF):
        total += lanes[lane]
    return total


def mean_errors(
    const double[::1] targets,
    const double[::1] predicted,
    const double[::1] weights,
    double unit=1,
    double centre=0,
):
    """Return the weighted means of e, |e| and e^2, where e = (target - predicted) / unit - centre.

    `predicted` None stands for the first target in every row.
    """
    cdef bint is_constant = predicted is None, is_weighted = weights is not None
    cdef Py_ssize_t n_rows = targets.shape[0], row = 0, end, left
    cdef double total = 0, signed_total = 0, absolute_total = 0, squared_total = 0
    cdef double first = targets[0]
    cdef double[MOST_LANES] ones = [1, 1, 1, 1, 1, 1, 1, 1]
    cdef vd guess = dsplat(first), weight, error, share, weight_sum, signed_sum, absolute, squared
    with nogil:
        while row < n_rows:
            weight_sum = signed_sum = absolute = squared = dsplat(0)
            end = min(row + RUN, n_rows)
            while row < end:
                left = n_rows - row
                weight = load_up_to(&weights[row] if is_weighted else &ones[0], left, 0)
                if not is_constant:
                    guess = load_up_to(&predicted[row], left, first)
                error = load_up_to(&targets[row], left, first) - guess
                error = error / dsplat(unit) - dsplat(centre)
                share = weight * error
                weight_sum += weight
                signed_sum += share
                absolute += dmax(share, -share)
                squared += share * error
                row += HALF
            total += lane_sum(weight_sum)
            signed_total += lane_sum(signed_sum)
            absolute_total += lane_sum(absolute)
            squared_total += lane_sum(squared)
    return signed_total / total, absolute_total / total, squared_total / total
