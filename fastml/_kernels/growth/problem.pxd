"""What a tree is grown from, and the records that the grower's stages pass to each other."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastml._kernels.cells cimport Cells, find_stored
from fastml._kernels.growth.draws cimport Deck
from fastml._kernels.simd cimport RELAXED, atomic_load, prefetch

cdef enum Criterion:
    GINI
    ENTROPY
    ERROR
    SQUARED_ERROR
    POISSON
    ABSOLUTE_ERROR

cdef enum:
    MOST_SUBSET_LEVELS = 64  # a subset is one word
    GROUP = 4  # columns whose codes in an index share a word
    TILE_ROWS = 2048  # a tile of ranks and its rows of the table share the L2 cache
    AHEAD = 16  # rows between asking for a cache line and reading it

# Rows are summed into "stats". A classifier has one for each class in the node: its weight. A
# regressor has these. Where leaves need more than one row, a count of rows comes last.
cdef enum:
    BELOW = 0  # weighted distances of the targets below the node's value
    ABOVE = 1
    WEIGHT = 2
    ZERO = 3  # only for Poisson deviance, where BELOW leaves out the targets that are 0

cdef struct Sample:  # a row of positive weight
    double weight
    int32_t row
    int32_t stat  # its class among the node's classes, or BELOW, ABOVE or ZERO

cdef struct Entry:
    int32_t rank
    int32_t sample  # its place in the region

cdef struct Carry:  # see `carry`
    double* sums  # [group of columns][class][column][bucket]
    double* weights[2]  # of the rows, in this tree and the last by turns
    int age  # trees since the sums were made afresh
    double factor
    const Sample* changes  # NULL if this tree's root does not use the sums
    int64_t n_changes

cdef struct Index:  # see `index`
    int bits  # of a bucket's number
    int32_t fewest_rows  # of a node that it serves
    uint64_t* codes  # [group of columns][row]: 16 bits for each column
    int32_t* members  # [column][row]: the rows by bucket, in a group with coarse buckets
    int32_t* starts  # [column][bucket]: where its members begin
    int32_t* places  # where in its buffer each row's sample lies
    Carry carry

cdef struct Problem:
    # The table: ranks of 1 to 4 bytes, row by row, or one for each stored value if it is sparse.
    const Cells* cells
    const uint8_t* ranks
    int rank_size
    uint32_t rank_mask
    int64_t row_size
    int32_t n_rows, n_columns
    int32_t zero_rank  # of a sparse table's implicit zeros
    const int32_t* gap_ranks  # for each column, the rank of NaN: the highest
    const uint8_t* kinds  # for each column, THRESHOLD, SUBSET, REORDERED or MULTIWAY
    bint has_gaps, has_subsets
    const uint8_t* sketch  # optional: see `sketch`
    const uint8_t* shifts  # for each column, that of its buckets in the sketch
    # A REORDERED column's rank r stands for level_ranks[level_starts[column] + r - 1].
    const int32_t* level_starts
    const int32_t* level_ranks
    bint has_reordered
    # The targets: one of these.
    const int32_t* labels
    const double* targets
    int32_t n_classes
    const uint32_t* target_ranks  # only for absolute error
    # The settings.
    Criterion criterion
    int64_t max_depth, min_samples_split, min_samples_leaf, max_leaf_nodes
    int32_t max_features
    double min_weight_split, min_gain
    double min_weight_leaf, min_weight_level  # for two of a split's branches, and for all of them
    double weight, case_weight  # of the root, and of what counts as one observation
    bint is_fractional  # gaps are set aside in the search, and then shared among the children
    double most_samples  # that sharing may make of the root's
    bint uses_ratio
    bint follows_quinlan  # a split must gain something, after a charge for its threshold
    bint by_column  # each column keeps its own best split, for `contest` to choose from
    int32_t n_terms  # of an OBLIQUE split; 0 if there are none
    const uint8_t* is_number  # for each column: whether it may be a term
    bint deals  # children get stores of their own, not ranges of the buffers below
    bint ties_by_seed
    const Deck* deck
    # Each split copies its node's samples to the same range of the other buffer.
    Sample* samples[2]
    double* distances  # beside a regressor's samples: what each adds to its stat
    const int32_t* stop
    # Optional, for boosting.
    const Index* index
    double* outputs  # gets what the tree predicts for each sample's row: a number, or a class

cdef struct Region:  # a node while it is open: a range of samples and their summary
    Sample* samples
    double* distances
    int64_t start
    int32_t count, depth
    int32_t buffer
    int32_t level  # that leads to it from a MULTIWAY split
    int32_t n_classes, n_stats
    bint is_pure
    bint is_scalar  # one number sums up a side: a regressor's, or for Gini on two classes
    int32_t majority  # the stat of its heaviest class
    double minority_share  # of the weight, in the other classes
    uint64_t seed
    double weight, impurity
    double value  # what a regressor predicts: the mean, or the median
    double unit  # a gain of 1 in the search is this much weight times impurity
    double span  # the square root of a regressor's unit, which cannot underflow; otherwise 1
    double cost  # weight times impurity, in those units
    # A side's centred sum is ABOVE * pull[ABOVE] - BELOW * pull[BELOW], and a stat's sum s stands
    # for rows that weigh at least s * heft[stat].
    double pull[2]
    double heft[2]

cdef struct Split:
    double gain
    int32_t column  # -1 until a split is found
    uint32_t kind
    int32_t n_children
    uint32_t priority  # the lower wins a tie
    int32_t rank  # rows of at most this rank go left
    bint gaps_left
    uint64_t left_levels, right_levels  # of a SUBSET column
    double threshold  # of an OBLIQUE split


cdef inline double tolerance(const Region* region) noexcept nogil:
    """Gains this close are a tie."""
    return 1e-12 * region.cost


cdef inline bint is_stopped(const Problem* problem) noexcept nogil:
    return atomic_load(problem.stop, RELAXED) != 0


cdef inline bint is_regression(const Problem* problem) noexcept nogil:
    return problem.n_classes == 0


cdef inline Criterion tie_breaker(const Problem* problem) noexcept nogil:
    """What chooses where no split gains anything, as is common for errors that are not squared."""
    if problem.criterion == ABSOLUTE_ERROR:
        return SQUARED_ERROR
    return GINI if problem.criterion == ERROR else problem.criterion


cdef inline double weight_of(const Region* region, const double* sums, int64_t step) noexcept nogil:
    """The weight of the rows in stats that lie `step` apart."""
    cdef double weight = 0 if region.n_classes else sums[WEIGHT * step]
    cdef int64_t k
    for k in range(region.n_classes):
        weight += sums[k * step]
    return weight


cdef inline bint counts_rows(const Problem* problem) noexcept nogil:
    return problem.min_samples_leaf > 1


cdef inline bint may_be_leaf(
    const Problem* problem, const Region* region, const double* sums
) noexcept nogil:
    """Whether stats hold enough rows and, for Poisson deviance, a target above 0."""
    if counts_rows(problem) and sums[region.n_stats - 1] < problem.min_samples_leaf:
        return False
    return problem.criterion != POISSON or sums[BELOW] + sums[ABOVE] > 0


cdef inline Split* best_of(const Problem* problem, Split* best, int32_t column) noexcept nogil:
    """The split that a column has to beat: the node's best, or its own place in an array."""
    return best + column if problem.by_column else best


cdef inline void locate(const Problem* problem, Region* region) noexcept nogil:
    """Point a region at its range of the buffers."""
    region.samples = problem.samples[region.buffer] + region.start
    region.distances = problem.distances + (0 if problem.n_classes else region.start)
    region.level = 0


cdef inline const double* numbers_of(const Problem* problem, int64_t row) noexcept nogil:
    """A row of a table that may be split obliquely: that is always a C-ordered float64 matrix."""
    return <const double*>problem.cells.origin.first + row * problem.n_columns


cdef inline bint is_indexed(const Problem* problem, const Region* region) noexcept nogil:
    return problem.index and region.count >= problem.index.fewest_rows


cdef inline bint is_sketched(const Problem* problem, const Region* region) noexcept nogil:
    return problem.sketch and region.count > TILE_ROWS and not is_indexed(problem, region)


cdef inline const uint8_t* sketch_of(const Problem* problem, int64_t column) noexcept nogil:
    return problem.sketch + column * problem.n_rows


cdef inline bint has_plain_columns(const Problem* problem) noexcept nogil:
    """Whether no column has gaps or categories."""
    return not (problem.has_gaps or problem.has_subsets or problem.has_reordered)


cdef inline bint searches_in_order(const Problem* problem) noexcept nogil:
    """Whether a node takes all of the columns, neighbours together."""
    return problem.max_features == problem.n_columns and not problem.by_column


cdef inline uint64_t* codes_of(const Problem* problem, int64_t column) noexcept nogil:
    """Each row's word of the index for the column's group."""
    return problem.index.codes + column // GROUP * problem.n_rows


cdef inline int64_t code_at(uint64_t word, int64_t column) noexcept nogil:
    return word >> 16 * (column & GROUP - 1) & 0xFFFF


cdef inline int32_t load_rank(const uint8_t* address, uint32_t mask) noexcept nogil:
    """Read a rank of any size with one little-endian load. The table is padded to allow it."""
    cdef uint32_t word
    memcpy(&word, address, 4)
    return word & mask


cdef inline void read_ranks(
    const Problem* problem, const Region* region, int64_t column, int32_t* ranks
) noexcept nogil:
    """Each sample's rank in a column of a dense table."""
    cdef const uint8_t* first = problem.ranks + column * problem.rank_size
    cdef const Sample* samples = region.samples
    cdef int64_t i, row_size = problem.row_size
    cdef uint32_t mask = problem.rank_mask
    for i in range(region.count):
        prefetch(first + samples[i + AHEAD].row * row_size)
        ranks[i] = load_rank(first + samples[i].row * row_size, mask)


cdef inline int32_t stored_rank(const Problem* problem, int64_t stored) noexcept nogil:
    return load_rank(problem.ranks + stored * problem.rank_size, problem.rank_mask)


cdef inline int32_t sparse_rank(const Problem* problem, int32_t row, int32_t column) noexcept nogil:
    cdef int64_t stored = find_stored(problem.cells, row, column)
    return stored_rank(problem, stored) if stored >= 0 else problem.zero_rank


cdef inline uint32_t priority_of(
    const Problem* problem, const Region* region, int32_t column
) noexcept nogil:
    """The column itself, or a shuffle of the columns that is particular to the node."""
    if not problem.ties_by_seed:
        return column
    cdef uint32_t x = (<uint32_t>column ^ <uint32_t>region.seed) * 0x9E3779B1U
    return (x ^ x >> 15) * (<uint32_t>(region.seed >> 32) | 1U)
