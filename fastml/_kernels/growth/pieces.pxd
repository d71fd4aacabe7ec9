"""Turn regions into finished nodes, and grow whole subtrees of them."""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport cell
from fastml._kernels.growth.branches cimport Branches, has_unmet, sort_out
from fastml._kernels.growth.dealing cimport Child, Dealer, Store, deal, hand_over
from fastml._kernels.growth.oblique cimport Combinations, Tilting, sort_out_oblique, tilt
from fastml._kernels.growth.problem cimport (
    ABOVE, BELOW, Problem, Region, Sample, Split, is_regression, is_stopped, tie_breaker, tolerance,
)
from fastml._kernels.growth.regions cimport (
    ClassTally, Division, divide, find_class_rows, summarise, tally_classes,
)
from fastml._kernels.growth.search cimport Search, find_split
from fastml._kernels.nodes cimport (
    COLUMN_SHIFT, KIND_MASK, MULTIWAY, OBLIQUE, REORDERED, SUBSET, THRESHOLD, UNMET, Node, Pair,
)

cdef struct Record:  # a finished node
    Node node
    double impurity
    double amount  # a leaf's weight, or a split's value
    int32_t count, level

cdef struct Share:  # of a class in a mixed leaf
    double share
    int32_t label

cdef cppclass Piece:  # a whole subtree, or one split whose children with rows are other pieces
    vector[Record] records
    vector[Share] shares
    Combinations combinations

cdef struct Pending:  # a child that waits its turn
    Region region
    int64_t parent

cdef cppclass Worker:
    Search search
    ClassTally tally
    Dealer dealer
    Tilting tilting
    vector[Pending] stack
    vector[Store] stores  # beside the stack, if children are dealt


cdef inline bint may_split(const Problem* problem, const Region* region) noexcept nogil:
    return not (
        region.is_pure
        or region.depth >= problem.max_depth
        or region.count < max(problem.min_samples_split, 2 * problem.min_samples_leaf)
        or region.weight < problem.min_weight_split
    )


cdef inline int search_node(
    const Problem* problem, const Region* region, Worker* worker, Piece* piece, int part,
    int n_parts, Split* best,
) except -1 nogil:
    """Find the best split of any kind. An OBLIQUE one's terms are added to the piece."""
    cdef Problem other
    cdef Region again
    find_split(problem, region, &worker.search, part, n_parts, best)
    if tie_breaker(problem) != problem.criterion and best.gain <= tolerance(region):
        # All splits tie, and the first would peel off one row at a time.
        other, again = problem[0], region[0]
        other.criterion = tie_breaker(problem)
        summarise(&other, &again, &worker.tally)
        find_split(&other, &again, &worker.search, part, n_parts, best)
        best.gain = 0
    if problem.n_terms and best.column >= 0:
        tilt(problem, region, &worker.search, &worker.tilting, &piece.combinations, best)
    return 0


cdef inline bint is_worthwhile(
    const Problem* problem, const Region* region, const Split* split
) noexcept nogil:
    return split.column >= 0 and (
        problem.min_gain == 0 or (split.gain + tolerance(region)) * region.unit >= problem.min_gain
    )


cdef inline int add_record(const Region* region, Node node, Piece* piece) except -1 nogil:
    cdef double amount = region.value if node.right else region.weight
    piece.records.push_back(Record(node, region.impurity, amount, region.count, region.level))
    return 0


cdef inline void _write_outputs(
    const Problem* problem, const Region* region, Node leaf, const Piece* piece
) noexcept nogil:
    cdef const Sample* samples = region.samples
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
    cdef const Sample* samples = region.samples
    cdef Node node
    cdef int32_t i
    node.right = node.test = 0
    if is_regression(problem):
        node.payload.number = region.value
    elif region.is_pure:
        node.payload.pair = Pair(problem.labels[samples[0].row], 0)
    else:
        node.payload.pair = Pair(piece.shares.size(), region.n_classes)
        if region.is_scalar:  # the two shares are known
            tally.weights[BELOW], tally.weights[ABOVE] = region.pull[ABOVE], region.pull[BELOW]
        else:
            tally_classes(problem, region, tally)
            for i in range(region.n_classes):
                tally.weights[i] /= region.weight
        find_class_rows(region, tally)
        for i in range(region.n_classes):
            piece.shares.push_back(Share(tally.weights[i], problem.labels[tally.new_stat[i]]))
    if problem.outputs:
        _write_outputs(problem, region, node, piece)
    return add_record(region, node, piece)


cdef inline Node two_way_node(
    const Split* split, Division division, const Region* left, const Region* right
) noexcept nogil:
    """What the split has not seen, a gap or a level, will join its heavier child."""
    cdef bint gaps_left = split.gaps_left if division.saw_gaps else left.weight > right.weight
    cdef Node node
    node.right = 1  # until the left subtree's size is known
    node.test = <uint32_t>split.column << COLUMN_SHIFT | split.kind | gaps_left
    if split.kind == SUBSET:
        node.payload.levels = ~split.right_levels if gaps_left else split.left_levels
    elif split.kind == OBLIQUE:
        node.payload.number = split.threshold
    else:
        node.payload.pair = Pair(division.last_left, division.first_right)
    return node


cdef inline int add_split(
    const Problem* problem, const Region* region, const Split* split, ClassTally* tally,
    Piece* piece, Region* left, Region* right,
) except -1 nogil:
    """Divide a region within the buffers."""
    cdef Division division = divide(problem, region, split, tally, left, right)
    return add_record(region, two_way_node(split, division, left, right), piece)


cdef inline int _add_multiway(
    const Problem* problem, const Region* region, const Split* split, Worker* worker, Piece* piece
) except -1 nogil:
    """Record the split, and a leaf like it for the levels that have no rows there."""
    cdef Branches* branches = &worker.search.branches
    cdef bint adds_leaf = has_unmet(problem, split, branches)
    cdef int32_t branch, for_gaps = 1
    cdef Record* leaf
    cdef Node node
    for branch in range(1, branches.count + 1):
        worker.dealer.children[branch].region.level = branches.ranks[branch - 1] - 1
        if branches.weights[branch] >= branches.weights[for_gaps]:
            for_gaps = branch
    if branches.division.saw_gaps and not problem.is_fractional:
        for_gaps = branches.count
    node.right, node.test = 1, <uint32_t>split.column << COLUMN_SHIFT | MULTIWAY
    node.payload.pair = Pair(for_gaps - 1 + adds_leaf, 0)
    add_record(region, node, piece)
    if adds_leaf:
        add_leaf(problem, region, &worker.tally, piece)
        leaf = &piece.records.back()
        leaf.impurity, leaf.amount, leaf.count, leaf.level = 0, 0, 0, UNMET
    return 0


cdef inline int add_dealt(
    const Problem* problem, const Region* region, const Split* split, Worker* worker, Piece* piece
) except -1 nogil:
    """Divide a region among `worker.dealer.children`."""
    cdef Branches* branches = &worker.search.branches
    if split.kind == OBLIQUE:
        sort_out_oblique(problem, region, split, &piece.combinations, branches)
    else:
        sort_out(problem, region, split, branches)
    deal(problem, region, branches, &worker.tally, &worker.dealer)
    if split.kind == MULTIWAY:
        return _add_multiway(problem, region, split, worker, piece)
    cdef Child* children = worker.dealer.children.data()
    branches.division.saw_gaps &= not problem.is_fractional
    return add_record(
        region, two_way_node(split, branches.division, &children[1].region, &children[2].region),
        piece,
    )


cdef inline double threshold_between(
    const Problem* problem, int32_t column, int32_t last_left, int32_t first_right
) noexcept nogil:
    """The midpoint of two rows' values, or of their levels' ranks."""
    cdef double low = cell(problem.cells, last_left, column)
    cdef double high = cell(problem.cells, first_right, column), middle
    cdef const int32_t* level_ranks
    if isnan(high):
        return INFINITY
    if problem.kinds[column] == REORDERED:
        level_ranks = problem.level_ranks + problem.level_starts[column]
        low, high = level_ranks[<int32_t>low], level_ranks[<int32_t>high]
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


cdef inline void set_thresholds(const Problem* problem, Piece* piece) noexcept nogil:
    """Replace the two rows beside each threshold by their midpoint.

    Doing this for a whole piece at once lets its cache misses overlap.
    """
    cdef Node* node
    cdef size_t i
    for i in range(piece.records.size()):
        node = &piece.records[i].node
        if node.right and node.test & KIND_MASK in (THRESHOLD, REORDERED):
            node.payload.number = threshold_between(
                problem, node.test >> COLUMN_SHIFT, node.payload.pair.first,
                node.payload.pair.second,
            )


cdef inline int _stack_dealt(Worker* worker, int64_t parent) except -1 nogil:
    cdef int64_t branch
    for branch in range(worker.dealer.children.size() - 1, 0, -1):
        worker.stack.push_back(Pending(worker.dealer.children[branch].region, parent))
        worker.stores.resize(worker.stack.size())
        hand_over(&worker.dealer.children[branch].store, &worker.stores.back())
    return 0


cdef inline int grow_subtree(
    const Problem* problem, Region region, Store* store, Worker* worker, Piece* piece
) except -1 nogil:
    """Grow a whole subtree, depth first. A dealt region's samples lie in `store`."""
    cdef Pending pending
    cdef Region left
    cdef Split split
    cdef bint is_split
    piece.records.reserve(2 * <int64_t>region.count)  # only the part that is written takes memory
    worker.stack.clear()
    while True:
        is_split = may_split(problem, &region)
        if is_split:
            search_node(problem, &region, worker, piece, 0, 1, &split)
            if is_stopped(problem):
                return 0
            is_split = is_worthwhile(problem, &region, &split)
        pending.parent = piece.records.size()
        if not is_split:
            add_leaf(problem, &region, &worker.tally, piece)
        elif problem.deals:
            add_dealt(problem, &region, &split, worker, piece)
            _stack_dealt(worker, pending.parent)
        else:
            add_split(problem, &region, &split, &worker.tally, piece, &left, &pending.region)
            worker.stack.push_back(pending)
            region = left
            continue
        if worker.stack.empty():
            break
        region, pending.parent = worker.stack.back().region, worker.stack.back().parent
        worker.stack.pop_back()
        if problem.deals:
            hand_over(&worker.stores.back(), store)
            worker.stores.pop_back()
        piece.records[pending.parent].node.right = piece.records.size() - pending.parent
    set_thresholds(problem, piece)
    return 0
