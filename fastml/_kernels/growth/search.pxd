"""Find a node's best split among all the columns, or among a random draw of those that vary."""

from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.vector cimport vector

from fastml._kernels.growth.branches cimport Branches
from fastml._kernels.growth.buckets cimport MOST_BUCKETS, Buckets, Candidate, lane_sums, reserve
from fastml._kernels.growth.choice cimport no_split, offer_edges
from fastml._kernels.growth.contest cimport Contest, enter, judge
from fastml._kernels.growth.draws cimport Draw, next_column, start_draw
from fastml._kernels.growth.index cimport STAT_SUMS
from fastml._kernels.growth.medians cimport Medians, open_node, search_medians
from fastml._kernels.growth.problem cimport (
    ABSOLUTE_ERROR, MOST_SUBSET_LEVELS, ZERO, Problem, Region, Split, is_stopped, searches_in_order,
    tie_breaker,
)
from fastml._kernels.growth.runs cimport Runs, open_lane, search_runs
from fastml._kernels.growth.sparse cimport SparseColumns, search_sparse
from fastml._kernels.growth.subsets cimport Levels, order_levels
from fastml._kernels.growth.sweeps cimport Sweep, mark_alive
from fastml._kernels.growth.tiles cimport Tile, bucket_tile, collect_survivors, read_column, varies
from fastml._kernels.nodes cimport MULTIWAY, SUBSET
from fastml._kernels.simd cimport HALF, LANES, lowest_bit

cdef cppclass Search:  # one thread's work space
    Buckets buckets
    Tile tile
    Sweep sweep
    Runs runs
    Levels levels
    Medians medians
    SparseColumns sparse
    Contest contest
    Branches branches
    vector[Candidate] gaps_left  # columns with gaps, waiting to be tried with those on the left


cdef inline int64_t workspace_size(int64_t n_classes) noexcept nogil:
    """Roughly the bytes that `prepare` allocates for the classes."""
    return (MOST_BUCKETS + 2) * (n_classes + 4) * 3 * LANES * sizeof(double)


cdef inline int prepare(Search* search, const Problem* problem) except -1 nogil:
    cdef int64_t n_stats = max(problem.n_classes, ZERO + 1) + 1
    cdef int64_t n_buckets = 1 << problem.index.bits if problem.index else MOST_BUCKETS
    search.runs.used = search.runs.sides_used = 0
    search.branches.medians = search.sparse.medians = &search.medians
    reserve(&search.buckets, n_buckets, n_stats)
    reserve(&search.runs.buckets, MOST_BUCKETS, n_stats)
    search.tile.group_sums.resize(n_stats * STAT_SUMS if problem.index else 0)
    search.sweep.left_classes.resize(n_stats * HALF)
    search.sweep.right_classes.resize((n_buckets + 2) * n_stats * HALF)
    search.levels.sums.resize((MOST_SUBSET_LEVELS + 2) * n_stats)
    if problem.by_column:
        search.contest.splits.resize(problem.n_columns)
        search.contest.ratings.resize(problem.n_columns)
    if problem.by_column or problem.deals:
        search.branches.of_sample.resize(problem.n_rows)
    return 0


cdef inline int _search_tile(
    const Problem* problem, const Region* region, Search* search, Split* best
) except -1 nogil:
    """Search the candidates in `search.buckets`, leaving runs to be searched with later ones."""
    cdef Buckets* buckets = &search.buckets
    cdef Tile* tile = &search.tile
    cdef Runs* runs = &search.runs
    cdef int32_t column
    cdef int64_t count, stat
    cdef uint32_t lanes
    cdef int lane
    if is_stopped(problem) or not bucket_tile(problem, region, buckets, tile):
        return 0
    if problem.has_gaps or problem.has_subsets:
        for lane in range(buckets.n_lanes):
            column = buckets.candidates[lane].column
            if tile.low[lane] == 0:  # the first bucket holds the gaps that are set aside
                for stat in range(region.n_stats):
                    lane_sums(buckets, lane, 0)[stat * buckets.width] = 0
            if tile.low[lane] == tile.high[lane]:
                continue
            if problem.kinds[column] == SUBSET:
                order_levels(
                    problem, region, buckets, lane, &search.levels, &runs.buckets, &search.sweep,
                    best,
                )
            elif tile.high[lane] == problem.gap_ranks[column]:
                search.gaps_left.push_back(Candidate(column, tile.low[lane]))
    offer_edges(problem, region, buckets, &search.sweep, best)
    if not buckets.coarse:
        return 0
    lanes = mark_alive(problem, region, buckets, &search.sweep, best)
    buckets.alive[0] = 0
    while lanes and not is_stopped(problem):
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        if runs.used + region.count > runs.capacity:
            search_runs(problem, region, runs, &search.sweep, best)
        count = collect_survivors(problem, region, buckets, tile, lane, runs.survivors)
        open_lane(region, buckets, lane, runs, count, runs.entries + runs.used)
        runs.used += count
    return 0


cdef inline int _add_candidate(
    const Problem* problem, const Region* region, Search* search, Candidate candidate, Split* best
) except -1 nogil:
    search.buckets.candidates[search.buckets.n_lanes] = candidate
    search.buckets.n_lanes += 1
    return _flush(problem, region, search, best) if search.buckets.n_lanes == LANES else 0


cdef inline int _flush(
    const Problem* problem, const Region* region, Search* search, Split* best
) except -1 nogil:
    cdef Candidate candidate
    cdef int lane
    if problem.criterion == ABSOLUTE_ERROR:
        for lane in range(search.buckets.n_lanes):
            candidate = search.buckets.candidates[lane]
            read_column(problem, region, candidate, search.medians.ranks.data())
            search_medians(problem, region, candidate.column, &search.medians, best)
    elif search.buckets.n_lanes:
        _search_tile(problem, region, search, best)
    search.buckets.n_lanes = 0
    return 0


cdef inline int _add_column(
    const Problem* problem, const Region* region, Search* search, int32_t column, Split* best
) except -1 nogil:
    if problem.by_column:
        enter(&search.contest, column)
        if problem.kinds[column] == MULTIWAY:  # it has only one split
            return 0
    return _add_candidate(problem, region, search, Candidate(column, 0), best)


cdef inline int32_t count_parts(const Problem* problem) noexcept nogil:
    """Into how many parts threads can divide one node's search."""
    if problem.cells.is_sparse or problem.max_features < problem.n_columns:
        return 1
    if problem.by_column or problem.n_terms or tie_breaker(problem) != problem.criterion:
        return 1  # the choice needs all the columns
    return min((problem.n_columns + LANES - 1) // LANES, 16)


cdef inline int search_columns(
    const Problem* problem, const Region* region, Search* search, int part, int n_parts, Split* best
) except -1 nogil:
    """Search one of `n_parts` shares of the columns, for `best_of` each."""
    cdef Buckets* buckets = &search.buckets
    cdef int32_t column, lane
    cdef Draw draw
    cdef size_t i
    buckets.n_lanes = 0
    search.gaps_left.clear()
    search.contest.entrants.clear()
    search.tile.is_consecutive = searches_in_order(problem)
    if problem.criterion == ABSOLUTE_ERROR:
        open_node(problem, region, &search.medians)
    if problem.cells.is_sparse:
        search_sparse(problem, region, &search.sparse, &search.runs, &search.sweep, best)
    elif search.tile.is_consecutive:
        column = part * LANES
        while column < problem.n_columns:
            buckets.n_lanes = min(problem.n_columns - column, LANES)
            for lane in range(LANES):
                buckets.candidates[lane] = Candidate(column + lane, 0)
            _flush(problem, region, search, best)
            column += n_parts * LANES
    elif problem.max_features == problem.n_columns:
        for column in range(problem.n_columns):
            if varies(problem, region, column):
                _add_column(problem, region, search, column, best)
        _flush(problem, region, search, best)
    else:
        draw = start_draw(problem.deck, region.seed, problem.max_features)
        while not is_stopped(problem) and next_column(problem.deck, &draw, &column):
            if varies(problem, region, column):
                _add_column(problem, region, search, column, best)
                draw.wanted -= 1
        _flush(problem, region, search, best)
    search.tile.is_consecutive = False
    for i in range(search.gaps_left.size()):
        _add_candidate(problem, region, search, search.gaps_left[i], best)
    _flush(problem, region, search, best)
    return search_runs(problem, region, &search.runs, &search.sweep, best)


cdef inline int find_split(
    const Problem* problem, const Region* region, Search* search, int part, int n_parts, Split* best
) except -1 nogil:
    """Find the best split on one column, in one of `n_parts` shares of them."""
    best[0] = no_split()
    if not problem.by_column:
        return search_columns(problem, region, search, part, n_parts, best)
    search_columns(problem, region, search, 0, 1, search.contest.splits.data())
    return judge(problem, region, &search.contest, &search.branches, best)
