"""Summarise the targets of a regressor's node, in units of its own, so that theirs cannot matter.

Each sample gets a stat, and its weighted distance from the node's value. Squared error and Poisson
deviance then need only a side's weight w and centred sum g. Giving the side its own mean gains
g^2 / w under the first, and (w + g) log(1 + g / w) - g under the second. Both are convex.
"""

from libc.math cimport sqrt
from libc.stdint cimport int64_t

from fastml._kernels.growth.problem cimport (
    ABOVE, ABSOLUTE_ERROR, BELOW, POISSON, ZERO, Criterion, Entry, Problem, Region, Sample,
)
from fastml._kernels.growth.sorting cimport sort_entries
from fastml._kernels.simd cimport (
    HALF, dless, dload, dlog_ratio, dmax, dmin, dselect, dsplat, dsum, vd,
)


cdef inline vd poisson_gain(vd centred, vd weight) noexcept nogil:
    """NaN for an empty side. Near the node's mean the terms cancel, and a series takes over."""
    cdef vd zero = dsplat(0), total = dmax(weight + centred, zero)
    cdef vd size = total * dlog_ratio(dmin(weight, total), dmax(centred, -centred))
    cdef vd s = centred / (total + weight), z = s * s
    cdef vd tail = dsplat(2. / 3) + z * (dsplat(2. / 5) + z * (dsplat(2. / 7) + z * dsplat(2. / 9)))
    return dselect(
        dless(dsplat(1. / 4096), z), dselect(dless(centred, zero), -size, size) - centred,
        s * (centred + total * z * tail),
    )


cdef inline double side_gain(Criterion criterion, double centred, double weight) noexcept nogil:
    if criterion == POISSON:
        return dsum(poisson_gain(dsplat(centred), dsplat(weight))) / HALF
    return centred / weight * centred


cdef inline double centred_sum(const Problem* problem, const double* sums) noexcept nogil:
    return sums[ABOVE] - sums[BELOW] - (sums[ZERO] if problem.criterion == POISSON else 0)


cdef inline double centred_sample(const Region* region, int64_t i) noexcept nogil:
    return region.distances[i] * (2 * (region.samples[i].stat == ABOVE) - 1)


cdef inline bint _centre(const Problem* problem, Region* region, double origin) noexcept nogil:
    """Centre the targets on their mean and scale them by their range.

    They are first measured from `origin`. Returns false if that is so far out that digits are lost.
    """
    cdef Sample* samples = region.samples
    cdef double* distances = region.distances
    cdef const double* targets = problem.targets
    cdef double total = 0, moment = 0, low = 0, high = 0
    cdef double offset, distance, scale, cost = 0
    cdef int64_t i
    for i in range(region.count):
        distance = distances[i] = targets[samples[i].row] - origin
        total += samples[i].weight
        moment += samples[i].weight * distance
        low, high = min(low, distance), max(high, distance)
    offset = moment / total
    region.weight, region.value, region.is_pure = total, origin + offset, low == high
    if region.is_pure:
        return True
    region.span = max(high - low, 1e-300)
    scale = 1 / region.span
    for i in range(region.count):
        distance = (distances[i] - offset) * scale
        samples[i].stat = distance > 0
        distances[i] = samples[i].weight * abs(distance)
        cost += distances[i] * abs(distance)
    region.cost, region.unit = cost, region.span * region.span
    region.pull[BELOW] = region.pull[ABOVE] = 1
    region.heft[BELOW] = 1 / max((offset - low) * scale, 1e-16)
    region.heft[ABOVE] = 1 / max((high - offset) * scale, 1e-16)
    return offset * scale * (offset * scale) * total < 1e4 * cost


cdef inline void _centre_on_mean(const Problem* problem, Region* region) noexcept nogil:
    cdef const Sample* samples = region.samples
    # From 0, even a mean that is tiny beside the range keeps its digits.
    cdef double target, origin = 0 if problem.criterion == POISSON else (
        problem.targets[samples[0].row]
    )
    cdef int64_t i
    if _centre(problem, region, origin):
        return
    for i in range(region.count):
        target = problem.targets[samples[i].row]
        origin = target if abs(target - region.value) < abs(origin - region.value) else origin
    _centre(problem, region, origin)


cdef inline void _scale_by_mean(const Problem* problem, Region* region) noexcept nogil:
    """Turn a summary for squared error into one for Poisson deviance."""
    cdef Sample* samples = region.samples
    cdef double centred[HALF]
    cdef double weights[HALF]
    cdef double mean = max(region.value, 1e-300), scale = region.span / mean
    cdef vd costs = dsplat(0)
    cdef int64_t i, lane
    for i in range(region.count):
        samples[i].stat += ZERO * (problem.targets[samples[i].row] == 0)
        # Even a target at the mean must show that its side has more than zeros.
        region.distances[i] = max(region.distances[i] * scale, samples[i].weight * 1e-100)
    for i in range((region.count + HALF - 1) // HALF):
        for lane in range(HALF):
            centred[lane], weights[lane] = 0, 1
            if i * HALF + lane < region.count:
                centred[lane] = centred_sample(region, i * HALF + lane)
                weights[lane] = samples[i * HALF + lane].weight
        costs += poisson_gain(dload(centred), dload(weights))
    region.cost, region.unit, region.span = dsum(costs), mean, sqrt(mean)
    region.heft[BELOW] /= scale
    region.heft[ABOVE] /= scale


cdef inline void sort_by_target(
    const Problem* problem, const Region* region, Entry* entries, Entry* spare
) noexcept nogil:
    cdef int64_t i
    for i in range(region.count):
        entries[i] = Entry(problem.target_ranks[region.samples[i].row], i)
    sort_entries(entries, region.count, spare)


cdef inline double _target_past(
    const Problem* problem, const Region* region, const Entry* by_target, double weight
) noexcept nogil:
    cdef const Sample* sample = region.samples
    cdef int64_t i
    for i in range(region.count):
        sample = region.samples + by_target[i].sample
        weight -= sample.weight
        if weight < 0:
            break
    return problem.targets[sample.row]


cdef inline void _centre_on_median(
    const Problem* problem, Region* region, Entry* by_target
) noexcept nogil:
    """Where the weight parts evenly, to within rounding, the median lies midway."""
    cdef Sample* samples = region.samples
    cdef double total = 0, cost = 0, distance, lower, upper
    cdef int64_t i, count = region.count
    sort_by_target(problem, region, by_target, by_target + count)
    for i in range(count):
        total += samples[i].weight
    lower = _target_past(problem, region, by_target, total * (0.5 - 1e-13))
    upper = _target_past(problem, region, by_target, total * (0.5 + 1e-13))
    region.weight, region.value = total, (lower + upper) / 2
    lower = problem.targets[samples[by_target[0].sample].row]
    upper = problem.targets[samples[by_target[count - 1].sample].row]
    region.is_pure, region.unit = lower == upper, max(upper - lower, 1e-300)
    for i in range(count):
        distance = (problem.targets[samples[i].row] - region.value) / region.unit
        samples[i].stat = distance > 0
        region.distances[i] = samples[i].weight * abs(distance)
        cost += region.distances[i]
    region.cost, region.span = cost, sqrt(region.unit)


cdef inline void summarise_targets(
    const Problem* problem, Region* region, Entry* entries
) noexcept nogil:
    """Absolute error needs room for two `entries` a sample."""
    region.is_scalar, region.n_stats = True, 3 + (problem.criterion == POISSON)
    if problem.criterion == ABSOLUTE_ERROR:
        _centre_on_median(problem, region, entries)
    else:
        _centre_on_mean(problem, region)
    if problem.criterion == POISSON and not region.is_pure:
        _scale_by_mean(problem, region)
    region.impurity = 0 if region.is_pure else region.cost / region.weight * region.unit
