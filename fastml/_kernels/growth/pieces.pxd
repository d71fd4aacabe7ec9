"""Turn regions into finished nodes, and grow whole subtrees of them."""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport cell
from fastml._kernels.growth.problem cimport (
    SQUARED_ERROR, Problem, Region, Sample, Split, is_stopped, samples_of, tolerance,
)
from fastml._kernels.growth.regions cimport ClassTally, Division, divide, tally_classes
from fastml._kernels.growth.search cimport Search, find_split
from fastml._kernels.nodes cimport (
    COLUMN_SHIFT, GAPS_LEFT, KIND_MASK, REORDERED, SUBSET, THRESHOLD, Node, Pair,
)

cdef struct Record:  # a finished node
    Node node
    double impurity, weight
    int32_t count

cdef struct Share:  # of a class in a mixed leaf
    double share
    int32_t label

cdef cppclass Piece:  # a whole subtree, or one node whose children are other pieces
    vector[Record] records
    vector[Share] shares

cdef struct Pending:  # a right child that waits its turn
    Region region
    int64_t parent

cdef cppclass Worker:
    Search search
    ClassTally tally
    vector[Pending] stack


cdef inline bint may_split(const Problem* problem, const Region* region) noexcept nogil:
    return not (
        region.is_pure
        or region.depth >= problem.max_depth
        or region.count < max(problem.min_samples_split, 2 * problem.min_samples_leaf)
        or region.weight < 2 * problem.min_weight_leaf
    )


cdef inline bint is_worthwhile(
    const Problem* problem, const Region* region, const Split* split
) noexcept nogil:
    return split.column >= 0 and (
        problem.min_gain == 0 or (split.gain + tolerance(region)) * region.unit >= problem.min_gain
    )


cdef inline int _record(const Region* region, Node node, Piece* piece) except -1 nogil:
    piece.records.push_back(
        Record(node, region.impurity, region.weight, region.count)
    )
    return 0


cdef inline void _write_outputs(
    const Problem* problem, const Region* region, Node leaf, const Piece* piece
) noexcept nogil:
    cdef const Sample* samples = samples_of(problem, region)
    cdef double output = leaf.payload.number, top = 0
    cdef Share share
    cdef int64_t i
    if problem.n_classes:
        output = leaf.payload.pair.first
        for i in range(leaf.payload.pair.second):
            share = piece.shares[leaf.payload.pair.first + i]
            if share.share > top or (share.share == top and share.label < output):
                top, output = share.share, share.label
    for i in range(region.count):
        problem.outputs[samples[i].row] = output


cdef inline int add_leaf(
    const Problem* problem, const Region* region, ClassTally* tally, Piece* piece
) except -1 nogil:
    cdef const Sample* samples = samples_of(problem, region)
    cdef Node node
    cdef int32_t i, n_unseen = region.n_classes
    node.right = node.test = 0
    if problem.criterion == SQUARED_ERROR:
        node.payload.number = region.mean
    elif region.is_pure:
        node.payload.pair = Pair(problem.labels[samples[0].row], 0)
    else:
        node.payload.pair = Pair(piece.shares.size(), region.n_classes)
        tally_classes(problem, region, tally)
        for i in range(region.n_classes):
            tally.new_stat[i] = -1
        i = 0
        while n_unseen:  # find a row of each class
            n_unseen -= tally.new_stat[samples[i].stat] < 0
            tally.new_stat[samples[i].stat] = samples[i].row
            i += 1
        for i in range(region.n_classes):
            piece.shares.push_back(
                Share(tally.weights[i] / region.weight, problem.labels[tally.new_stat[i]])
            )
    if problem.outputs:
        _write_outputs(problem, region, node, piece)
    return _record(region, node, piece)


cdef inline int add_split(
    const Problem* problem, const Region* region, const Split* split, ClassTally* tally,
    Piece* piece, Region* left, Region* right,
) except -1 nogil:
    """Divide a region. What it has not seen, a gap or a level, will join its heavier child."""
    cdef Division division = divide(problem, region, split, tally, left, right)
    cdef bint gaps_left = split.gaps_left if division.saw_gaps else left.weight > right.weight
    cdef uint32_t kind = problem.kinds[split.column]
    cdef Node node
    node.right = 1  # until the left subtree's size is known
    node.test = <uint32_t>split.column << COLUMN_SHIFT | kind | gaps_left
    if kind == SUBSET:
        node.payload.levels = ~split.right_levels if gaps_left else split.left_levels
    else:
        node.payload.pair = Pair(division.last_left, division.first_right)
    return _record(region, node, piece)


cdef inline void set_thresholds(const Problem* problem, Piece* piece) noexcept nogil:
    """Replace the two rows beside each threshold by their midpoint.

    Doing this for a whole piece at once lets its cache misses overlap.
    """
    cdef Node* node
    cdef double low, high, middle
    cdef const int32_t* level_ranks
    cdef int32_t column
    cdef size_t i
    for i in range(piece.records.size()):
        node = &piece.records[i].node
        if not node.right or node.test & KIND_MASK == SUBSET:
            continue
        column = node.test >> COLUMN_SHIFT
        low = cell(problem.cells, node.payload.pair.first, column)
        high = cell(problem.cells, node.payload.pair.second, column)
        if isnan(high):
            node.payload.number = INFINITY
            continue
        if node.test & KIND_MASK == REORDERED:
            level_ranks = problem.level_ranks + problem.level_starts[column]
            low, high = level_ranks[<int32_t>low], level_ranks[<int32_t>high]
        middle = low / 2 + high / 2
        node.payload.number = middle if low <= middle < high else low


cdef inline int grow_subtree(
    const Problem* problem, Region region, Worker* worker, Piece* piece
) except -1 nogil:
    """Grow a whole subtree, depth first."""
    cdef Pending pending
    cdef Region left
    cdef Split split
    piece.records.reserve(2 * <int64_t>region.count)  # only the part that is written takes memory
    worker.stack.clear()
    while True:
        if may_split(problem, &region):
            find_split(problem, &region, &worker.search, 0, 1, &split)
            if is_stopped(problem):
                return 0
            if is_worthwhile(problem, &region, &split):
                pending.parent = piece.records.size()
                add_split(problem, &region, &split, &worker.tally, piece, &left, &pending.region)
                worker.stack.push_back(pending)
                region = left
                continue
        add_leaf(problem, &region, &worker.tally, piece)
        if worker.stack.empty():
            break
        region, pending.parent = worker.stack.back().region, worker.stack.back().parent
        worker.stack.pop_back()
        piece.records[pending.parent].node.right = piece.records.size() - pending.parent
    set_thresholds(problem, piece)
    return 0
