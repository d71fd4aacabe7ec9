"""Score every edge of a set of buckets, and bound the splits that lie inside each bucket.

A gain is the drop in weight times impurity. Each side's sums are added up from its own end, never
found by subtraction, so a very light side keeps its digits. An edge with an empty side scores NaN.
Each function works on the HALF lanes from `lane` on, in O(buckets * stats).

Scalar criteria. With centred sums g and weights w on the two sides, the gain is g_L^2 / w_L +
g_R^2 / w_R, or its like for Poisson deviance (`targets`). It is convex, so no split inside a bucket
beats the two made-up ones that send all its rows above the mean one way and all the others the
other way.

Class criteria. A side's cost C, weight times impurity, is concave in its class weights. Adding a
bucket's rows of class k to a side therefore costs at least a known slope for each unit of weight,
and no split inside the bucket beats sending each class to the side with the lower slope. A split
that lowers classification error has different majorities on its sides, and gets no more rows right
than if each side took all the bucket's rows of its own.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint32_t
from libcpp.vector cimport vector

from fastml._kernels.growth.buckets cimport FINEST_BUCKETS, Buckets
from fastml._kernels.growth.problem cimport (
    ABOVE, BELOW, ENTROPY, ERROR, GINI, POISSON, SQUARED_ERROR, WEIGHT, ZERO, Criterion, Problem,
    Region, Split, best_of, counts_rows, is_regression, tolerance,
)
from fastml._kernels.growth.targets cimport poisson_gain
from fastml._kernels.simd cimport (
    HALF, LANES, dbits_at_least, dless, dload, dlog_ratio, dmax, dmin, dselect, dsplat, dstore, vd,
)

cdef cppclass Sweep:  # [edge][lane], where edge e's right side is all that follows bucket e
    double gains[(FINEST_BUCKETS + 2) * LANES]
    double right_weights[(FINEST_BUCKETS + 2) * LANES]
    double right_values[(FINEST_BUCKETS + 2) * LANES]  # centred sums, or costs
    double left_values[(FINEST_BUCKETS + 2) * LANES]  # costs
    double best[LANES]
    double floors[LANES]  # the gain that a split needs to matter
    vector[double] left_classes  # [class][HALF]
    vector[double] right_classes  # [bucket][class][HALF]


cdef inline vd _scalar_merit(vd left, vd left_weight, vd right, vd right_weight) noexcept nogil:
    """The gain, times both weights."""
    return left * left * right_weight + right * right * left_weight


cdef inline vd _excess(
    vd left, vd left_weight, vd right, vd right_weight, vd needed, Criterion criterion
) noexcept nogil:
    """Positive if the gain is more than is needed."""
    if criterion == POISSON:
        return poisson_gain(left, left_weight) + poisson_gain(right, right_weight) - needed
    return _scalar_merit(left, left_weight, right, right_weight) - (
        needed * left_weight * right_weight
    )


cdef inline vd _weight(const double* sums, int64_t width, Criterion criterion) noexcept nogil:
    return dload(sums) + dload(sums + width) if criterion == GINI else dload(sums + WEIGHT * width)


cdef inline vd _below(const double* sums, int64_t width, Criterion criterion) noexcept nogil:
    return dload(sums) + dload(sums + ZERO * width) if criterion == POISSON else dload(sums)


cdef inline vd _score_scalar(
    const Region* region, const Buckets* buckets, Sweep* sweep, int lane, Criterion criterion
) noexcept nogil:
    cdef int64_t width = buckets.width, stride = buckets.stride, at
    cdef int64_t edge, last = buckets.n_buckets - 1
    cdef const double* sums = buckets.sums + lane + last * stride
    cdef vd down = dsplat(region.pull[BELOW]), up = dsplat(region.pull[ABOVE])
    cdef vd weight = dsplat(0), centred = dsplat(0), best = dsplat(-INFINITY), right, other, gain
    for edge in range(last - 1, -1, -1):
        at = edge * LANES + lane
        weight += _weight(sums, width, criterion)
        centred += dload(sums + width) * up - _below(sums, width, criterion) * down
        dstore(sweep.right_weights + at, weight)
        dstore(sweep.right_values + at, centred)
        sums -= stride
    weight = centred = dsplat(0)
    for edge in range(last):
        at = edge * LANES + lane
        weight += _weight(sums, width, criterion)
        centred += dload(sums + width) * up - _below(sums, width, criterion) * down
        other = dload(sweep.right_weights + at)
        right = dload(sweep.right_values + at)
        if criterion == POISSON:
            gain = poisson_gain(centred, weight) + poisson_gain(right, other)
        else:
            gain = _scalar_merit(centred, weight, right, other) / (weight * other)
        dstore(sweep.gains + at, gain)
        best = dmax(gain, best)
        sums += stride
    return best


cdef inline uint32_t _bound_scalar(
    const Region* region, Buckets* buckets, Sweep* sweep, int lane, Criterion criterion
) noexcept nogil:
    cdef int64_t width = buckets.width, at = lane, bucket
    cdef const double* sums = buckets.sums + lane
    cdef vd down = dsplat(region.pull[BELOW]), up = dsplat(region.pull[ABOVE])
    cdef vd low_heft = dsplat(region.heft[BELOW]), high_heft = dsplat(region.heft[ABOVE])
    cdef vd weight = dsplat(0), centred = dsplat(0), tiny = dsplat(5e-324)
    cdef vd needed = dload(sweep.floors + lane)
    cdef vd fall, rise, low_weight, high_weight, right, right_weight, high_left, low_left
    cdef uint32_t alive, any_alive = 0
    dstore(sweep.right_weights + lane + (buckets.n_buckets - 1) * LANES, dsplat(0))
    dstore(sweep.right_values + lane + (buckets.n_buckets - 1) * LANES, dsplat(0))
    for bucket in range(buckets.n_buckets):
        fall = _below(sums, width, criterion)
        fall, low_weight = fall * down, fall * low_heft
        rise, high_weight = dload(sums + width) * up, dload(sums + width) * high_heft
        right, right_weight = dload(sweep.right_values + at), dload(sweep.right_weights + at)
        high_left = _excess(
            centred + rise, weight + high_weight, right - fall, right_weight + low_weight, needed,
            criterion,
        )
        low_left = _excess(
            centred - fall, weight + low_weight, right + rise, right_weight + high_weight, needed,
            criterion,
        )
        alive = (dbits_at_least(high_left, tiny) | dbits_at_least(low_left, tiny)) << lane
        buckets.alive[bucket] |= alive
        any_alive |= alive
        weight += _weight(sums, width, criterion)
        centred += rise - fall
        sums += buckets.stride
        at += LANES
    return any_alive


cdef inline vd _add_bucket(
    const double* sums, int64_t width, int n_classes, const double* before, double* after,
    Criterion criterion, vd* weight,
) noexcept nogil:
    """Add a bucket to a side's class weights, and return the side's cost; NaN if it is empty."""
    cdef vd total = dsplat(0), cost = total, part = total, rest = total, top = total
    cdef int64_t k
    for k in range(n_classes):
        part = dload(before + k * HALF) + dload(sums + k * width)
        dstore(after + k * HALF, part)
        cost += dmin(part, top) if criterion == ERROR else part * total
        top, rest = dmax(part, top), total
        total += part
    weight[0] = total
    if criterion == GINI:
        return cost / total
    if criterion == ENTROPY:
        cost = part * dlog_ratio(part, rest)  # the heaviest class, where total - part would cancel
        for k in range(n_classes - 1):
            part = dload(after + k * HALF)
            cost += part * dlog_ratio(part, total - part)
    return dselect(dless(dsplat(0), total), cost, dsplat(NAN))


cdef inline void _zero(double* classes, int n_classes) noexcept nogil:
    cdef int64_t k
    for k in range(n_classes):
        dstore(classes + k * HALF, dsplat(0))


cdef inline vd _score_classes(
    const Region* region, const Buckets* buckets, Sweep* sweep, int lane, Criterion criterion
) noexcept nogil:
    cdef int64_t width = buckets.width, stride = buckets.stride, at
    cdef int64_t edge, last = buckets.n_buckets - 1
    cdef const double* sums = buckets.sums + lane + last * stride
    cdef int n_classes = region.n_classes
    cdef double* classes = sweep.left_classes.data()
    cdef vd weight, cost, gain, best = dsplat(-INFINITY)
    _zero(classes, n_classes)
    for edge in range(last - 1, -1, -1):
        at = edge * LANES + lane
        cost = _add_bucket(sums, width, n_classes, classes, classes, criterion, &weight)
        dstore(sweep.right_weights + at, weight)
        dstore(sweep.right_values + at, cost)
        sums -= stride
    _zero(classes, n_classes)
    for edge in range(last):
        at = edge * LANES + lane
        cost = _add_bucket(sums, width, n_classes, classes, classes, criterion, &weight)
        gain = dsplat(region.cost) - (cost + dload(sweep.right_values + at))
        dstore(sweep.left_values + at, cost)
        dstore(sweep.gains + at, gain)
        best = dmax(gain, best)
        sums += stride
    return best


cdef inline uint32_t _bound_classes(
    const Region* region, Buckets* buckets, Sweep* sweep, int lane, Criterion criterion
) noexcept nogil:
    cdef int64_t width = buckets.width, stride = buckets.stride, at = lane, bucket, k
    cdef int64_t n_classes = region.n_classes, last = buckets.n_buckets - 1
    cdef const double* sums = buckets.sums + lane + last * stride
    cdef double* left = sweep.left_classes.data()
    cdef double* right = sweep.right_classes.data() + last * n_classes * HALF
    cdef vd zero = dsplat(0), weight = zero, left_cost = zero, right_cost, right_weight, added
    cdef vd part, cost, left_rest, right_rest, left_part, right_part, left_scale, right_scale
    cdef vd odds, most_right, left_top, right_top
    cdef uint32_t alive, any_alive = 0
    _zero(left, n_classes)
    _zero(right, n_classes)
    for _ in range(last):
        for k in range(n_classes):
            part = dload(right + k * HALF) + dload(sums + k * width)
            dstore(right + (k - n_classes) * HALF, part)
        right -= n_classes * HALF
        sums -= stride
    dstore(sweep.right_weights + lane + last * LANES, zero)
    dstore(sweep.right_values + lane + last * LANES, zero)
    for bucket in range(last + 1):
        right_weight = dload(sweep.right_weights + at)
        right_cost = dmax(dload(sweep.right_values + at), zero)
        added = most_right = left_top = right_top = zero
        for k in range(n_classes):
            added += dload(sums + k * width)
        left_scale, right_scale = dsplat(1) / (weight + added), dsplat(1) / (right_weight + added)
        cost = left_cost + right_cost
        for k in range(n_classes):
            part = dload(sums + k * width)
            left_rest = weight - dload(left + k * HALF)
            right_rest = right_weight - dload(right + k * HALF)
            left_part, right_part = dload(left + k * HALF) + part, dload(right + k * HALF) + part
            dstore(left + k * HALF, left_part)
            if criterion == ENTROPY:  # the slope where the bucket's class k alone has joined
                odds = dmax(dmin(left_rest / left_part, right_rest / right_part), zero)
                part *= dlog_ratio(dsplat(1), dmin(odds, dsplat(1e300)))  # a lane may lack class k
            elif criterion == ERROR:
                most_right = dmax(most_right, dmax(left_part + right_top, right_part + left_top))
                left_top, right_top = dmax(left_top, left_part), dmax(right_top, right_part)
            else:  # the chord to where the whole bucket has joined as class k
                part *= dmin(
                    (left_rest - left_cost) * left_scale, (right_rest - right_cost) * right_scale
                )
            cost += part
        if criterion == ERROR:
            cost = (weight + added + right_weight) * dsplat(1 - 1e-14) - most_right
        alive = dbits_at_least(dsplat(region.cost) - dload(sweep.floors + lane), cost) << lane
        buckets.alive[bucket] |= alive
        any_alive |= alive
        weight += added
        left_cost = dmax(dload(sweep.left_values + at), zero)
        right += n_classes * HALF
        sums += stride
        at += LANES
    return any_alive


cdef inline vd _forbid_small_leaves(
    const Problem* problem, const Region* region, const Buckets* buckets, Sweep* sweep, int lane
) noexcept nogil:
    """Strike out the edges that leave a side too few rows or too little weight."""
    cdef int64_t edge, at, k, width = buckets.width, stride = buckets.stride
    cdef const double* sums = buckets.sums + lane
    cdef const double* counts = sums + (region.n_stats - 1) * width
    cdef vd count = dsplat(0), weight = dsplat(0), best = dsplat(-INFINITY), gain, lighter
    cdef vd fewest = dsplat(problem.min_samples_leaf), lightest = dsplat(problem.min_weight_leaf)
    cdef vd n_rows = dsplat(0 if problem.is_fractional else region.count)
    for edge in range(buckets.n_buckets if problem.is_fractional else 0):
        n_rows += dload(counts + edge * stride)
    for edge in range(buckets.n_buckets - 1):
        at = edge * LANES + lane
        gain = dload(sweep.gains + at)
        if counts_rows(problem):
            count += dload(counts + edge * stride)
            gain = dselect(dless(dmin(count, n_rows - count), fewest), dsplat(NAN), gain)
        if problem.min_weight_leaf > 0:
            for k in range(region.n_classes):
                weight += dload(sums + edge * stride + k * width)
            if is_regression(problem):
                weight += dload(sums + edge * stride + WEIGHT * width)
            lighter = dmin(weight, dload(sweep.right_weights + at))
            gain = dselect(dless(lighter, lightest), dsplat(NAN), gain)
        dstore(sweep.gains + at, gain)
        best = dmax(gain, best)
    return best


cdef inline vd _forbid_zeros(const Buckets* buckets, Sweep* sweep, int lane) noexcept nogil:
    """Strike out the edges that leave a side only zeros, whose mean no other target could fit."""
    cdef const double* sums = buckets.sums + lane
    cdef double* gains = sweep.gains + lane
    cdef int64_t width = buckets.width, stride = buckets.stride
    cdef vd zero = dsplat(0), seen = zero, best = dsplat(-INFINITY), gain
    for _ in range(buckets.n_buckets - 1):
        seen += dload(sums) + dload(sums + width)
        dstore(gains, dselect(dless(zero, seen), dload(gains), dsplat(NAN)))
        sums += stride
        gains += LANES
    seen = zero
    for _ in range(buckets.n_buckets - 1):
        gains -= LANES
        seen += dload(sums) + dload(sums + width)
        gain = dselect(dless(zero, seen), dload(gains), dsplat(NAN))
        dstore(gains, gain)
        best = dmax(gain, best)
        sums -= stride
    return best


cdef inline void score_edges(
    const Problem* problem, const Region* region, const Buckets* buckets, Sweep* sweep
) noexcept nogil:
    """Fill `sweep.gains`, and `sweep.best` with each lane's highest."""
    cdef vd best
    cdef int half, lane
    for half in range(buckets.width // HALF):
        lane = half * HALF
        if problem.criterion == SQUARED_ERROR:
            best = _score_scalar(region, buckets, sweep, lane, SQUARED_ERROR)
        elif problem.criterion == POISSON:
            _score_scalar(region, buckets, sweep, lane, POISSON)
            best = _forbid_zeros(buckets, sweep, lane)
        elif region.is_scalar:
            best = _score_scalar(region, buckets, sweep, lane, GINI)
        elif problem.criterion == ENTROPY:
            best = _score_classes(region, buckets, sweep, lane, ENTROPY)
        elif problem.criterion == GINI:
            best = _score_classes(region, buckets, sweep, lane, GINI)
        else:
            best = _score_classes(region, buckets, sweep, lane, ERROR)
        if counts_rows(problem) or problem.min_weight_leaf > 0:
            best = _forbid_small_leaves(problem, region, buckets, sweep, lane)
        dstore(sweep.best + lane, best)


cdef inline uint32_t mark_alive(
    const Problem* problem, const Region* region, Buckets* buckets, Sweep* sweep, Split* best
) noexcept nogil:
    """After `score_edges`, mark the buckets that could hide the best split; return their lanes."""
    cdef uint32_t lanes = 0, bounded
    cdef int half, lane, bucket
    for lane in range(buckets.n_lanes):
        sweep.floors[lane] = best_of(problem, best, buckets.candidates[lane].column).gain
        sweep.floors[lane] -= 2 * tolerance(region)
        if problem.criterion == ERROR:  # splits that gain nothing are left to Gini
            sweep.floors[lane] = max(sweep.floors[lane], tolerance(region))
        lanes |= <uint32_t>(sweep.floors[lane] <= 0) << lane
    lanes, bounded = buckets.coarse & lanes, buckets.coarse & ~lanes
    for bucket in range(buckets.n_buckets):
        buckets.alive[bucket] = lanes
    for half in range(buckets.width // HALF):
        lane = half * HALF
        if not bounded >> lane & (1 << HALF) - 1:
            continue
        if problem.criterion == POISSON:
            lanes |= _bound_scalar(region, buckets, sweep, lane, POISSON)
        elif region.is_scalar:
            lanes |= _bound_scalar(
                region, buckets, sweep, lane, SQUARED_ERROR if is_regression(problem) else GINI
            )
        else:
            lanes |= _bound_classes(region, buckets, sweep, lane, problem.criterion)
    return lanes & buckets.coarse
