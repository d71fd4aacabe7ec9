"""The tree grower: the exact best split of every node, without sorting a large node's rows.

The table is read as ranks. A node is a range of samples, which it counts into buckets of ranks,
several columns at a time (`tiles`). Every edge between buckets is scored, and a bound rules out
most of the splits inside them (`sweeps`); the few buckets that could still win are opened (`runs`).
All sums are float64. A level of the tree costs O(rows * columns searched). Absolute error alone
must sort (`medians`), for a factor of log(rows) more.

Work space is 33 bytes a row, 8 more for a regressor, and up to 16 for each thread.
Multiway and oblique splits, and gaps that take every branch, copy the open nodes' rows (`dealing`).
"""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport M_LOG2E, frexp, ldexp
from libc.stdint cimport INT64_MAX, UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libcpp.memory cimport unique_ptr

from fastml._kernels.cells cimport Cells, borrow_table
from fastml._kernels.growth.branches cimport Rating, omitted_cost
from fastml._kernels.growth.buckets cimport FINEST_BUCKETS, MOST_BUCKETS
from fastml._kernels.growth.carry cimport BATCH, list_changes
from fastml._kernels.growth.contest cimport Contest, rate_entrant
from fastml._kernels.growth.discriminant cimport MOST_TERMS
from fastml._kernels.growth.draws cimport Deck, shuffle
from fastml._kernels.growth.index cimport STARTS, STAT_SUMS, index_group
from fastml._kernels.growth.joining cimport Arrays, Sizes, count_pieces, join_pieces
from fastml._kernels.growth.pieces cimport Worker, may_split, threshold_between
from fastml._kernels.growth.problem cimport (
    ABSOLUTE_ERROR, AHEAD, ENTROPY, ERROR, GINI, GROUP, MOST_SUBSET_LEVELS, POISSON, SQUARED_ERROR,
    TILE_ROWS, Entry, Index, Problem, Region, Sample, has_plain_columns, is_stopped, locate,
    searches_in_order,
)
from fastml._kernels.growth.regions cimport TALLIES, summarise
from fastml._kernels.growth.schedule cimport Schedule, add_task, dismiss, run_tasks
from fastml._kernels.growth.search cimport Search, prepare, search_columns, workspace_size
from fastml._kernels.nodes cimport MULTIWAY, REORDERED, SUBSET, THRESHOLD, Node, Term
from fastml._kernels.simd cimport bit_length

import numpy as np

MAX_SUBSET_LEVELS = MOST_SUBSET_LEVELS
CRITERIA = {
    "gini": GINI, "entropy": ENTROPY, "gain_ratio": ENTROPY, "error": ERROR,
    "squared_error": SQUARED_ERROR, "poisson": POISSON, "absolute_error": ABSOLUTE_ERROR,
}

cdef enum:
    # Weights are scaled so that the largest is near 2 to this power. A product of three sums of
    # them then cannot overflow, and has the most room below before it underflows.
    WEIGHT_EXPONENT = 250
    SPARE_ENTRIES = 32768  # lets the runs of several columns of a small node wait together
    ROWS_A_CODE = 32  # at least, in an index: fewer makes the sweep dearer than the openings
    INDEXED_SHARE = 16  # in a smaller fraction of the rows, too few members would be the node's
    ROWS_A_CARRIED_SUM = 2  # of a group, at least, so that they take no more than a byte a cell
    # Shared gaps may multiply the rows by this, or raise them to the other, before they are pooled.
    MOST_COPIES = 16
    SPARE_SAMPLES = 1 << 20
    MEDIAN_BYTES = 112  # a row, in a thread's work space for absolute error


def thread_bytes(int64_t n_rows, int64_t n_classes, str criterion):
    """An upper bound on the work space of a thread that grows a tree by itself."""
    cdef int64_t a_row = 2 * sizeof(Sample) + sizeof(double) + 2 * sizeof(Entry)
    if CRITERIA[criterion] == ABSOLUTE_ERROR:
        a_row += MEDIAN_BYTES
    return n_rows * a_row + workspace_size(n_classes)


cdef class _Workspace:
    cdef Worker worker
    cdef Entry[::1] entries

    cdef int allocate(self, const Problem* problem, int64_t n_rows) except -1:
        self.entries = np.empty(2 * n_rows + SPARE_ENTRIES, "i4, i4")
        self.worker.search.runs.survivors = &self.entries[0]
        self.worker.search.runs.entries = &self.entries[n_rows]
        self.worker.search.runs.capacity = n_rows + SPARE_ENTRIES
        self.worker.tally.partial.resize(problem.n_classes * 2 * TALLIES)
        self.worker.tally.weights.resize(problem.n_classes)
        self.worker.tally.new_stat.resize(problem.n_classes)
        self.worker.tally.goes_right.resize(n_rows + 1 if problem.sketch else 0)
        self.worker.tally.entries.resize(2 * n_rows if problem.target_ranks else 0)
        return prepare(&self.worker.search, problem)


cdef class Grower:
    """Grows trees on one table, one after another: `start`, `work` on each thread, `finish`."""

    cdef Problem problem
    cdef Cells cells
    cdef Deck deck
    cdef Index index
    cdef unique_ptr[Schedule] schedule
    cdef object settings
    cdef tuple borrowed, borrowed_for_tree, borrowed_for_rounds
    cdef list workspaces
    cdef int64_t n_rows
    cdef int weight_shift
    cdef bint has_multiway

    def __cinit__(
        self, data, ranks, const uint8_t[::1] kinds, const int32_t[::1] level_starts, targets,
        int32_t n_classes, settings, int n_threads, const uint8_t[::1] is_number=None,
        const uint32_t[::1] target_ranks=None,
    ):
        """Given `is_number`, splits may combine the columns that it marks.

        Absolute error needs `target_ranks`.
        """
        cdef Problem* problem = &self.problem
        cdef const uint8_t[:, ::1] rank_bytes = ranks.padded, sketch
        cdef const uint8_t[::1] shifts
        cdef const int32_t[::1] gap_ranks = ranks.gap_ranks, labels
        cdef const double[::1] numbers
        self.n_rows, self.settings = len(targets), settings
        cdef Sample[:, ::1] samples = np.zeros((2, self.n_rows + AHEAD), "f8, i4, i4")
        cdef double[::1] distances = np.empty(1 if n_classes else self.n_rows)
        self.borrowed = (data, ranks, kinds, level_starts, targets, samples, distances)
        self.borrowed += (is_number, target_ranks)
        borrow_table(data, &self.cells)
        problem.cells, problem.n_rows, problem.n_columns = &self.cells, self.n_rows, len(kinds)
        problem.ranks, problem.rank_size = &rank_bytes[0, 0], rank_bytes.shape[1]
        problem.rank_mask = UINT32_MAX >> 32 - 8 * problem.rank_size
        problem.row_size = <int64_t>problem.n_columns * problem.rank_size
        problem.zero_rank, problem.gap_ranks = ranks.zero_rank, &gap_ranks[0]
        problem.kinds, problem.level_starts = &kinds[0], &level_starts[0]
        problem.has_gaps = ranks.has_gaps
        problem.has_subsets = SUBSET in np.asarray(kinds)
        problem.has_reordered = REORDERED in np.asarray(kinds)
        if ranks.sketch is not None:
            sketch, shifts = ranks.sketch
            problem.sketch, problem.shifts = &sketch[0, 0], &shifts[0]
        problem.n_classes = n_classes
        if n_classes:
            labels = targets
            problem.labels = &labels[0]
        else:
            numbers = targets
            problem.targets = &numbers[0]
        if target_ranks is not None:
            problem.target_ranks = &target_ranks[0]
        problem.criterion = CRITERIA[settings.criterion]
        problem.max_depth = min(settings.max_depth or INT64_MAX, INT64_MAX)
        problem.max_leaf_nodes = min(settings.max_leaf_nodes or INT64_MAX, INT64_MAX)
        problem.min_samples_split = min(settings.min_samples_split, self.n_rows + 1)
        problem.min_samples_leaf = min(settings.min_samples_leaf, self.n_rows)
        problem.max_features = min(settings.max_features, problem.n_columns)
        problem.ties_by_seed = settings.ties_by_seed
        problem.is_fractional = settings.is_fractional and problem.has_gaps
        problem.uses_ratio = settings.criterion == "gain_ratio"
        problem.follows_quinlan = settings.follows_quinlan
        if problem.follows_quinlan:  # only weights count
            problem.min_samples_leaf, problem.min_samples_split = 1, 2
        if is_number is not None:
            problem.is_number, problem.n_terms = &is_number[0], min(sum(is_number), MOST_TERMS)
        self.has_multiway = MULTIWAY in np.asarray(kinds)
        problem.by_column = problem.deals = problem.is_fractional or self.has_multiway
        problem.by_column |= problem.uses_ratio or settings.rates_columns
        problem.deals |= problem.n_terms > 0
        problem.samples[0], problem.samples[1] = &samples[0, 0], &samples[1, 0]
        problem.distances = &distances[0]
        self.workspaces = [_Workspace() for _ in range(n_threads)]
        for workspace in self.workspaces:
            (<_Workspace>workspace).allocate(problem, self.n_rows)

    def prepare_rounds(self, double[::1] outputs, job):
        """Index the table for many trees, each of which will write its rows' `outputs`."""
        cdef Problem* problem = &self.problem
        cdef int64_t n_rows = self.n_rows, n_columns = problem.n_columns
        problem.outputs, self.borrowed_for_rounds = &outputs[0], (outputs,)
        if self.cells.is_sparse or n_rows <= TILE_ROWS:
            return
        if problem.criterion in (POISSON, ABSOLUTE_ERROR):  # the index has no sums for these
            return
        cdef int64_t n_groups = (n_columns + GROUP - 1) // GROUP
        cdef uint64_t[:, ::1] codes = np.empty((n_groups, n_rows), "u8")
        cdef int32_t[:, ::1] members = np.empty((n_groups * GROUP, n_rows), "i4")
        cdef int32_t[:, ::1] starts = np.zeros((n_groups * GROUP, STARTS), "i4")
        cdef int32_t[::1] places = np.zeros(n_rows, "i4")
        self.borrowed_for_rounds += (codes, members, starts, places)
        cdef Index* index = &self.index
        index.bits = bit_length(min(max(n_rows // ROWS_A_CODE, MOST_BUCKETS), FINEST_BUCKETS)) - 1
        index.fewest_rows = max(n_rows // INDEXED_SHARE, TILE_ROWS + 1)
        index.codes, index.members = &codes[0, 0], &members[0, 0]
        index.starts, index.places = &starts[0, 0], &places[0]
        problem.index = index
        self.prepare_carry(n_groups)
        for workspace in self.workspaces:
            prepare(&(<_Workspace>workspace).worker.search, problem)
            (<_Workspace>workspace).worker.tally.goes_right.resize(n_rows + 1)
        job.map(self._index_group, range(0, n_columns, GROUP))

    cdef int prepare_carry(self, int64_t n_groups) except -1:
        """Carry the root's sums if every tree fills them once, with its classes in one order."""
        cdef Problem* problem = &self.problem
        cdef int64_t size = problem.n_classes * STAT_SUMS
        if problem.criterion != GINI or self.n_rows < ROWS_A_CARRIED_SUM * size:
            return 0
        if not (has_plain_columns(problem) and searches_in_order(problem)):
            return 0
        cdef double[::1] sums = np.zeros(n_groups * size)
        cdef double[:, ::1] weights = np.zeros((2, self.n_rows + BATCH))
        self.borrowed_for_rounds += (sums, weights)
        self.index.carry.sums = &sums[0]
        self.index.carry.weights[0], self.index.carry.weights[1] = &weights[0, 0], &weights[1, 0]
        return 0

    def _index_group(self, int32_t first_column):
        with nogil:
            index_group(&self.problem, first_column)

    def start(
        self, const double[::1] weights, const int32_t[::1] level_ranks, uint64_t seed,
        bint is_shared, const int32_t[::1] stop, int64_t[::1] progress,
    ):
        """Open the root. `is_shared` divides the work into tasks, however many threads come."""
        cdef Problem* problem = &self.problem
        cdef _Workspace workspace = self.workspaces[0]
        cdef Region root
        self.borrowed_for_tree = (level_ranks, stop, progress)
        problem.level_ranks = &level_ranks[0] if len(level_ranks) else <const int32_t*>NULL
        problem.stop, problem.deck = &stop[0], &self.deck
        self.schedule.reset(new Schedule())
        cdef Schedule* schedule = self.schedule.get()
        root.start = root.depth = root.buffer = 0
        root.n_classes, root.seed = problem.n_classes, seed
        cdef double heaviest = 1 if weights is None else np.max(weights)
        with nogil:
            root.count = self.list_samples(
                <const double*>NULL if weights is None else &weights[0], heaviest
            )
            shuffle(&self.deck, problem.n_columns, seed + 1)
            locate(problem, &root)
            summarise(problem, &root, &workspace.worker.tally)
        self.set_limits(&root)
        self.index.carry.changes = NULL
        if self.index.carry.sums and root.count == self.n_rows and may_split(problem, &root):
            with nogil:  # the other buffer is free until the root is divided
                list_changes(&self.index.carry, root.samples, root.count, problem.samples[1])
        schedule.n_open, schedule.n_leaves, schedule.n_rows = 0, 1, root.count
        schedule.is_shared, schedule.is_over, schedule.progress = is_shared, False, &progress[0]
        add_task(problem, schedule, &root)

    cdef int set_limits(self, const Region* root) except -1:
        """Set the limits that depend on the weights."""
        cdef Problem* problem = &self.problem
        cdef double level = self.settings.min_weight_fraction_leaf * root.weight
        cdef double row_weight = root.weight / self.settings.n_cases, leaf = 0, split = 0
        cdef int64_t i
        problem.weight, problem.case_weight = root.weight, row_weight
        problem.most_samples = max(MOST_COPIES * <double>root.count, SPARE_SAMPLES)
        problem.min_gain = self.settings.min_impurity_decrease * root.weight
        if problem.is_fractional and not problem.follows_quinlan:
            for i in range(root.count):  # a whole row must always count as one
                row_weight = min(row_weight, root.samples[i].weight)
        if problem.is_fractional or problem.follows_quinlan:  # parts of rows count by their weight
            leaf = self.settings.min_samples_leaf * row_weight
            split = self.settings.min_samples_split * row_weight
        # A leaf that meets a limit exactly must not miss it by the rounding of its sum.
        problem.min_weight_level = level * (1 - 1e-12)
        problem.min_weight_leaf = max(leaf, level) * (1 - 1e-12)
        problem.min_weight_split = max(split * (1 - 1e-12), 2 * problem.min_weight_leaf)
        return 0

    cdef int32_t list_samples(self, const double* weights, double heaviest) noexcept nogil:
        cdef Sample* samples = self.problem.samples[0]
        cdef const int32_t* labels = self.problem.labels
        cdef int64_t row, count = 0
        cdef double weight
        cdef int exponent
        frexp(heaviest, &exponent)
        self.weight_shift = min(WEIGHT_EXPONENT - exponent, 1023)
        cdef double scale = ldexp(1, self.weight_shift)
        for row in range(self.n_rows):
            weight = weights[row] * scale if weights else scale
            samples[row] = Sample(weight, row, labels[row] if labels else 0)
            count += weight > 0
        if count < self.n_rows:  # apart, since a store that waits for its address holds up loads
            count = 0
            for row in range(self.n_rows):
                samples[count] = samples[row]
                count += samples[row].weight > 0
        return count

    def work(self, int thread):
        cdef _Workspace workspace = self.workspaces[thread]
        try:
            with nogil:
                run_tasks(&self.problem, self.schedule.get(), &workspace.worker)
        finally:
            with nogil:
                dismiss(self.schedule.get())

    def rate_columns(self):
        """Rather than grow the tree, rate each column's best split of the root.

        Returns a row for each: the drop in impurity, the threshold, the entropy of the branches'
        shares in bits, and their mean impurity. What a column lacks is NaN.
        """
        cdef Problem* problem = &self.problem
        cdef const Region* root = &self.schedule.get().tasks.front().region
        cdef Search* search = &(<_Workspace>self.workspaces[0]).worker.search
        cdef Contest* contest = &search.contest
        cdef double[:, ::1] rows = np.full((problem.n_columns, 4), np.nan)
        cdef Rating rating
        cdef double cost_after
        cdef int32_t column
        with nogil:
            if root.count > 1 and (problem.n_classes or not root.is_pure):
                search_columns(problem, root, search, 0, 1, contest.splits.data())
            for column in contest.entrants:
                if is_stopped(problem) or not rate_entrant(
                    problem, root, column, contest, &search.branches
                ):
                    continue
                rating = contest.ratings[column]
                rows[column, 0] = rating.gain / root.weight * root.unit
                if problem.kinds[column] == THRESHOLD:
                    rows[column, 1] = threshold_between(
                        problem, column, search.branches.division.last_left,
                        search.branches.division.first_right,
                    )
                rows[column, 2] = rating.information / root.weight * M_LOG2E
                cost_after = rating.cost_after + omitted_cost(problem, root, &search.branches)
                rows[column, 3] = max(cost_after, 0) / rating.known_weight * root.unit
        return np.asarray(rows)

    def finish(self):
        """Return the arrays of a tree whose growth was not stopped, by name."""
        cdef Problem* problem = &self.problem
        cdef Sizes sizes = count_pieces(problem, self.schedule.get())
        cdef Arrays out
        arrays = {}
        out.nodes = <Node*>_add_array(arrays, "nodes", (sizes.nodes, 2), "u8")
        out.impurity = <double*>_add_array(arrays, "impurity", sizes.nodes, "f8")
        out.leaf_weights = <double*>_add_array(arrays, "leaf_weights", sizes.leaves, "f8")
        out.leaf_counts = <int32_t*>_add_array(arrays, "leaf_counts", sizes.leaves, "i4")
        out.leaf_classes = <int32_t*>_add_array(arrays, "leaf_classes", sizes.shares, "i4")
        out.leaf_shares = <double*>_add_array(arrays, "leaf_shares", sizes.shares, "f8")
        out.branch_levels = out.split_counts = out.term_columns = NULL
        out.terms = NULL
        out.split_values = NULL
        n_splits = sizes.nodes - sizes.leaves
        if self.has_multiway:
            out.branch_levels = <int32_t*>_add_array(arrays, "branch_levels", sizes.nodes, "i4")
        if problem.is_fractional:
            out.split_counts = <int32_t*>_add_array(arrays, "split_counts", n_splits, "i4")
        if problem.criterion == ABSOLUTE_ERROR:
            out.split_values = <double*>_add_array(arrays, "split_values", n_splits, "f8")
        if sizes.obliques:
            shape = (sizes.obliques, problem.n_terms)
            out.term_columns = <int32_t*>_add_array(arrays, "term_columns", shape, "i4")
            out.terms = <Term*>_add_array(arrays, "terms", (*shape, 3), "f8")
        with nogil:
            join_pieces(problem, self.schedule.get(), ldexp(1, -self.weight_shift), &out)
        self.schedule.reset()
        return arrays


cdef void* _add_array(dict arrays, str name, shape, str dtype) except? NULL:
    cdef Py_buffer view
    arrays[name] = np.empty(shape, dtype)
    PyObject_GetBuffer(arrays[name], &view, PyBUF_WRITABLE)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data
