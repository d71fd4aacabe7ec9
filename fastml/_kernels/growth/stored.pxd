"""Find the stored values of a sparse table that belong to one node, column by column.

There are two ways. Listing sorts all the node's values by column, which suits a small node or a
search of every column. Picking reads one whole column of the table and keeps the node's rows, which
suits a large node that draws few columns. Either gives a column's entries in the samples' order.
"""

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport reverse
from libcpp.vector cimport vector

from fastml._kernels.cells cimport index_at
from fastml._kernels.growth.problem cimport Entry, Problem, Region, Sample, stored_rank

cdef enum:
    LISTING_COST = 8  # of a stored value, where passing over one while picking costs 1

cdef cppclass Listing:  # some rows' stored values, by column
    vector[int32_t] columns  # the first n_columns have any; there is room for one more
    int32_t n_columns
    vector[int32_t] counts  # for each column of the table
    vector[int64_t] ends
    vector[Entry] entries

cdef cppclass Picker:
    Listing table  # made on first use; its entries' samples are rows of the table
    vector[int32_t] samples  # for each row, 1 more than its place in the node; 0 if it is not there
    vector[Entry] picked


cdef inline int64_t _row_start(const Problem* problem, int64_t row) noexcept nogil:
    return index_at(problem.cells.row_starts, row)


cdef inline int list_rows(
    const Problem* problem, const Sample* samples, int64_t count, Listing* listing
) except -1 nogil:
    """List the rows of some samples or, given none, the table's first `count` rows."""
    cdef int64_t i, row, stored, total = 0
    cdef int32_t column, n_listed = 0
    if listing.counts.empty():
        listing.n_columns = 0
        listing.columns.resize(problem.n_columns + 1)
        listing.counts.resize(problem.n_columns)
        listing.ends.resize(problem.n_columns)
    cdef int32_t* counts = listing.counts.data()
    cdef int32_t* columns = listing.columns.data()
    cdef int64_t* ends = listing.ends.data()
    for i in range(listing.n_columns):
        counts[columns[i]] = 0
    for i in range(count):
        row = samples[i].row if samples else i
        for stored in range(_row_start(problem, row), _row_start(problem, row + 1)):
            column = columns[n_listed] = index_at(problem.cells.indices, stored)
            n_listed += counts[column] == 0
            counts[column] += 1
    listing.n_columns = n_listed
    for i in range(n_listed):
        ends[columns[i]] = total
        total += counts[columns[i]]
    if total > <int64_t>listing.entries.size():
        listing.entries.resize(total)
    cdef Entry* entries = listing.entries.data()
    for i in range(count):
        row = samples[i].row if samples else i
        for stored in range(_row_start(problem, row), _row_start(problem, row + 1)):
            column = index_at(problem.cells.indices, stored)
            entries[ends[column]] = Entry(stored_rank(problem, stored), i)
            ends[column] += 1
    return 0


cdef inline const Entry* entries_of(const Listing* listing, int32_t column) noexcept nogil:
    return listing.entries.const_data() + listing.ends[column] - listing.counts[column]


cdef inline bint prefers_picking(const Problem* problem, const Region* region) noexcept nogil:
    cdef double n_stored = _row_start(problem, problem.n_rows)
    cdef double in_node = n_stored * region.count / problem.n_rows
    cdef double share_read = problem.max_features / min(<double>problem.n_columns, 1 + in_node / 2)
    return problem.max_features < problem.n_columns and (
        min(share_read, 1.0) * (n_stored + LISTING_COST * <double>problem.n_columns)
        < LISTING_COST * in_node
    )


cdef inline int mark_rows(
    const Problem* problem, const Region* region, Picker* picker, bint is_open
) except -1 nogil:
    """Open a node for picking, or close it again."""
    cdef const Sample* samples = region.samples
    cdef int32_t i
    if picker.samples.empty():
        list_rows(problem, NULL, problem.n_rows, &picker.table)
        picker.samples.resize(problem.n_rows)
        picker.picked.resize(problem.n_rows + 1)
    for i in range(region.count):
        picker.samples[samples[i].row] = (i + 1) * is_open
    return 0


cdef inline int32_t pick(Picker* picker, int32_t column) except -1 nogil:
    """Put the open node's entries of a column in `picker.picked`, and count them."""
    cdef const Entry* entries = entries_of(&picker.table, column)
    cdef Entry* picked = picker.picked.data()
    cdef int32_t i, sample, count = 0
    for i in range(picker.table.counts[column]):
        sample = picker.samples[entries[i].sample] - 1
        picked[count] = Entry(entries[i].rank, sample)
        count += sample >= 0
    if count > 1 and picked[0].sample > picked[1].sample:  # a node's rows rise or fall throughout
        reverse(picked, picked + count)
    return count
