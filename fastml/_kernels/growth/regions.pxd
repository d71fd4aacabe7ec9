"""Summarise a node's samples, and divide them between its children. Both are O(rows)."""

from libc.math cimport M_LOG2E, log1p
from libc.stdint cimport INT32_MAX, UINT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from fastml._kernels.growth.problem cimport (
    ABOVE, AHEAD, BELOW, ENTROPY, ERROR, GINI, Criterion, Entry, Problem, Region, Sample, Split,
    code_at, codes_of, counts_rows, is_indexed, is_regression, is_sketched, load_rank, locate,
    sketch_of, sparse_rank,
)
from fastml._kernels.growth.targets cimport summarise_targets
from fastml._kernels.nodes cimport REORDERED
from fastml._kernels.random cimport next_random
from fastml._kernels.simd cimport RELAXED, atomic_store, choose, prefetch

cdef enum:
    TALLIES = 4  # copies of each class's sum, so that successive rows do not wait for each other

cdef cppclass ClassTally:
    vector[double] partial, weights
    vector[int32_t] new_stat
    vector[uint8_t] goes_right  # for each sample, if there is an index or a sketch
    vector[Entry] entries  # two for each sample, for absolute error

cdef struct Division:  # what dividing a node reveals about its split
    int32_t last_left, first_right  # the rows on either side of the threshold
    bint saw_gaps


cdef inline void _add_by_class(const Sample* sample, double* sums) noexcept nogil:
    cdef double part = sample.weight * sample.stat
    sums[0] += sample.weight - part
    sums[1] += part


cdef inline void _tally_two_classes(
    const Sample* samples, int64_t count, double* weights
) noexcept nogil:
    """Sum in registers, where no load waits for a store, and two rows at a time."""
    cdef double sums[4]
    cdef int64_t i, turn
    sums[0] = sums[1] = sums[2] = sums[3] = 0
    for i in range(0, count - 1, 2):
        for turn in range(2):
            _add_by_class(samples + i + turn, sums + 2 * turn)
    if count & 1:
        _add_by_class(samples + count - 1, sums)
    weights[0], weights[1] = sums[0] + sums[2], sums[1] + sums[3]


cdef inline void tally_classes(
    const Problem* problem, const Region* region, ClassTally* tally
) noexcept nogil:
    """Put the weight of each of the region's classes in `tally.weights`."""
    cdef const Sample* samples = region.samples
    cdef double* partial = tally.partial.data()
    cdef int64_t i, k
    if region.n_classes == 2:
        _tally_two_classes(samples, region.count, tally.weights.data())
        return
    memset(partial, 0, region.n_classes * TALLIES * sizeof(double))
    for i in range(region.count):
        partial[samples[i].stat * TALLIES + (i & TALLIES - 1)] += samples[i].weight
    for k in range(region.n_classes):
        tally.weights[k] = (partial[0] + partial[1]) + (partial[2] + partial[3])
        partial += TALLIES


cdef inline void find_class_rows(const Region* region, ClassTally* tally) noexcept nogil:
    """Put a row of each of the region's classes in `tally.new_stat`."""
    cdef const Sample* samples = region.samples
    cdef int32_t i, n_unseen = region.n_classes
    for i in range(region.n_classes):
        tally.new_stat[i] = -1
    i = 0
    while n_unseen:
        n_unseen -= tally.new_stat[samples[i].stat] < 0
        tally.new_stat[samples[i].stat] = samples[i].row
        i += 1


cdef inline void _renumber_classes(
    const Problem* problem, Region* region, ClassTally* tally
) noexcept nogil:
    """Drop absent classes, so that deep nodes work on few, and put the heaviest last."""
    cdef double* weights = tally.weights.data()
    cdef int32_t* new_stat = tally.new_stat.data()
    cdef Sample* samples = region.samples
    cdef int32_t k, heaviest = 0, n_present = 0
    cdef int64_t i
    cdef double top = 0
    for k in range(region.n_classes):
        heaviest = k if weights[k] >= top else heaviest
        top = max(top, weights[k])
    if problem.criterion != ENTROPY:  # only entropy loses digits in any other order
        heaviest = -1
    for k in range(region.n_classes):
        new_stat[k] = n_present
        weights[n_present] = weights[k]
        n_present += (weights[k] > 0) & (k != heaviest)
    if heaviest >= 0:
        new_stat[heaviest] = n_present
        weights[n_present] = top
        n_present += 1
    if n_present > 1 and (n_present < region.n_classes or 0 <= heaviest < n_present - 1):
        for i in range(region.count):
            samples[i].stat = new_stat[samples[i].stat]
    region.n_classes = n_present


cdef inline double class_cost(
    Criterion criterion, const double* weights, int32_t n_classes
) noexcept nogil:
    """Weight times impurity, in the search's units. Entropy wants the heaviest class last."""
    cdef double total = 0, rest = 0, cost = 0, top = 0
    cdef int32_t k
    for k in range(n_classes):
        cost += min(weights[k], top) if criterion == ERROR else weights[k] * total
        top, rest = max(top, weights[k]), total
        total += weights[k]
    if criterion != ENTROPY:
        return cost if criterion == ERROR else cost / total
    if cost == 0:
        return 0
    cost = 0
    for k in range(n_classes):
        if weights[k]:
            cost += weights[k] * log1p(
                (rest if k == n_classes - 1 else total - weights[k]) / weights[k]
            )
    return cost


cdef inline void _summarise_classes(
    const Problem* problem, Region* region, ClassTally* tally
) noexcept nogil:
    cdef const double* weights = tally.weights.data()
    cdef double total = 0, top = 0
    cdef int32_t k, majority = 0
    tally_classes(problem, region, tally)
    _renumber_classes(problem, region, tally)
    for k in range(region.n_classes):
        total += weights[k]
        majority = choose(weights[k] > top, k, majority)
        top = max(top, weights[k])
    region.majority, region.minority_share = majority, 1 - top / total
    region.weight, region.n_stats, region.span, region.value = total, region.n_classes, 1, 0
    region.is_pure = region.n_classes == 1
    region.is_scalar = problem.criterion == GINI and region.n_classes == 2
    region.cost = 0 if region.is_pure else class_cost(problem.criterion, weights, region.n_classes)
    if problem.criterion == ENTROPY:
        region.unit = M_LOG2E
    else:
        region.unit = 2 if problem.criterion == GINI else 1
    if region.is_scalar:
        region.pull[BELOW], region.pull[ABOVE] = weights[1] / total, weights[0] / total
        region.heft[BELOW] = region.heft[ABOVE] = 1
    region.impurity = region.cost * region.unit / total


cdef inline void _note_places(const Problem* problem, const Region* region) noexcept nogil:
    cdef const Sample* samples = problem.samples[region.buffer]
    cdef int32_t* places = problem.index.places
    cdef int64_t i
    for i in range(region.start, region.start + region.count):
        atomic_store(places + samples[i].row, i, RELAXED)


cdef inline void summarise(
    const Problem* problem, Region* region, ClassTally* tally
) noexcept nogil:
    """Fill in the summary of a region whose range, depth and seed are set."""
    if is_regression(problem):
        summarise_targets(problem, region, tally.entries.data())
    else:
        _summarise_classes(problem, region, tally)
    region.n_stats += counts_rows(problem)
    if is_indexed(problem, region) and (
        region.depth < problem.max_depth and region.count < problem.n_rows
    ):
        _note_places(problem, region)


cdef inline int32_t side_rank(
    const Problem* problem, const Split* split, int32_t rank
) noexcept nogil:
    """A category's rank as the split sees it."""
    if problem.kinds[split.column] == REORDERED:
        return problem.level_ranks[problem.level_starts[split.column] + rank - 1]
    return 2 - (split.left_levels >> (rank - 1 & 63) & 1)


cdef inline int64_t _divide(
    const Problem* problem, const Region* region, const Split* split, Division* division,
    bint is_plain,
) noexcept nogil:
    """Left rows fill the other buffer from the front and right rows from the back.

    Either side stays in order of rows, or in its reverse, which suits the cache as well.
    """
    cdef const Sample* samples = region.samples
    cdef Sample* divided = problem.samples[1 - region.buffer] + region.start
    cdef const uint8_t* column = problem.ranks + <int64_t>split.column * problem.rank_size
    cdef int64_t i, count = region.count, row_size = problem.row_size, left = 0, right = count - 1
    cdef int32_t rank, gap_rank = problem.gap_ranks[split.column], threshold = split.rank
    cdef int32_t gaps_as = 0 if split.gaps_left else gap_rank
    cdef uint32_t mask = problem.rank_mask
    cdef uint64_t key, nearest_right = UINT64_MAX, nearest_left = 0, goes_left
    cdef bint saw_gaps = False, is_gap
    cdef bint is_sparse = problem.cells.is_sparse, is_category = problem.kinds[split.column] != 0
    cdef int32_t row
    for i in range(count):
        row = samples[i].row
        if is_plain or not is_sparse:
            prefetch(column + samples[i + AHEAD].row * row_size)
            rank = load_rank(column + row * row_size, mask)
        else:
            rank = sparse_rank(problem, row, split.column)
        if not is_plain:
            is_gap = rank == gap_rank
            saw_gaps |= is_gap
            if is_category:
                rank = side_rank(problem, split, rank)
            rank = gaps_as if is_gap else rank
        # The subtraction wraps round for left rows, so the extreme keys straddle the threshold.
        key = <uint64_t><uint32_t>(rank - threshold - 1) << 32 | <uint32_t>row
        nearest_right, nearest_left = min(nearest_right, key), max(nearest_left, key)
        goes_left = key >> 63
        divided[left] = samples[i]
        divided[right] = samples[i]
        left += goes_left
        right += goes_left - 1
    division[0] = Division(<int32_t>nearest_left, <int32_t>nearest_right, saw_gaps)
    return left


cdef inline bint has_codes(
    const Problem* problem, const Region* region, const Split* split
) noexcept nogil:
    """Whether `mark_sides` suits a split: in a column of few values, most rows are in doubt."""
    if is_sketched(problem, region):
        return problem.shifts[split.column] != 0
    if not is_indexed(problem, region) or problem.has_gaps or problem.kinds[split.column]:
        return False
    return problem.gap_ranks[split.column] >> problem.index.bits != 0


cdef inline Division mark_sides(
    const Problem* problem, const Region* region, const Split* split, uint8_t* goes_right
) noexcept nogil:
    """Find each sample's side, but read a rank only where its code leaves it in doubt.

    That is from the bucket of the nearest left row so far to that of the nearest right one.
    """
    cdef const Sample* samples = region.samples
    cdef const uint8_t* ranks = problem.ranks + <int64_t>split.column * problem.rank_size
    cdef bint has_index = is_indexed(problem, region)
    cdef const uint64_t* codes = codes_of(problem, split.column) if has_index else <uint64_t*>NULL
    cdef const uint8_t* sketch = sketch_of(problem, 0 if has_index else split.column)
    cdef int64_t i, count = region.count, column = split.column, code, low = 0, high = 0xFFFF
    cdef int32_t row, rank, left_rank = 0, right_rank = INT32_MAX
    cdef Division division = Division(0, 0, False)
    for i in range(count):
        row = samples[i].row
        code = code_at(codes[row], column) if has_index else sketch[row]
        goes_right[i] = code > low
        if <uint64_t>(code - low) <= <uint64_t>(high - low):
            rank = load_rank(ranks + row * problem.row_size, problem.rank_mask)
            goes_right[i] = rank > split.rank
            if left_rank < rank <= split.rank:
                left_rank, low, division.last_left = rank, code, row
            elif split.rank < rank < right_rank:
                right_rank, high, division.first_right = rank, code, row
    return division


cdef inline int64_t _divide_marked(
    const Problem* problem, const Region* region, const uint8_t* goes_right
) noexcept nogil:
    cdef const Sample* samples = region.samples
    cdef Sample* divided = problem.samples[1 - region.buffer] + region.start
    cdef int64_t i, side, left = 0, right = region.count - 1
    for i in range(region.count):
        side = goes_right[i]
        divided[choose(side, right, left)] = samples[i]
        left += 1 - side
        right -= side
    return left


cdef inline Division divide(
    const Problem* problem, const Region* region, const Split* split, ClassTally* tally,
    Region* left, Region* right,
) noexcept nogil:
    """Apply a split, and summarise the two children."""
    cdef Division division
    cdef int64_t n_left
    cdef uint64_t state = ~region.seed
    if problem.has_gaps or problem.kinds[split.column] or problem.cells.is_sparse:
        n_left = _divide(problem, region, split, &division, False)
    elif has_codes(problem, region, split):
        division = mark_sides(problem, region, split, tally.goes_right.data())
        n_left = _divide_marked(problem, region, tally.goes_right.data())
    else:
        n_left = _divide(problem, region, split, &division, True)
    left.start, right.start = region.start, region.start + n_left
    left.count, right.count = n_left, region.count - n_left
    left.depth = right.depth = region.depth + 1
    left.buffer = right.buffer = 1 - region.buffer
    left.n_classes = right.n_classes = region.n_classes
    left.seed = next_random(&state)
    right.seed = next_random(&state)
    locate(problem, left)
    locate(problem, right)
    if problem.labels:  # a pure child will ask for these
        prefetch(problem.labels + left.samples[0].row)
        prefetch(problem.labels + right.samples[0].row)
    summarise(problem, left, tally)
    summarise(problem, right, tally)
    return division
